"""The command line. It is built from the declared verbs, and imports a job only to run it."""

import atexit
import ctypes
import gc
import os
import platform
import signal
import sys
from importlib.util import find_spec
from pathlib import Path

from fanyan.cli.commands import Verbs
from fanyan.cli.display import prepare_streams, show_error
from fanyan.cli.wording import take_language
from fanyan.errors import FanyanError
from fanyan.notes import worded

# glibc's M_TRIM_THRESHOLD, M_TOP_PAD and M_MMAP_THRESHOLD, by their numbers in malloc.h. The first
# two are the size of a thread's heap, and the last is the most that it allows.
_MALLOC_OPTIONS = {-1: 64 * 2**20, -2: 64 * 2**20, -3: 32 * 2**20}
# A thread that comes back from NumPy or GDAL waits this long for one that is loading a library.
# At Python's 5 ms, the workers all but stand still meanwhile.
_TURN_S = 0.0002
_STOPPING_SIGNALS = ("SIGTERM", "SIGHUP")  # by name, since Windows lacks the second
_KILLED_STATUS = 128  # plus the signal's number, as shells report it


def main(arguments: list[str] | None = None) -> None:
    """Run a command. A user's mistake ends with one message and exit status 2."""
    if arguments is None:  # the process is ours
        gc.disable()  # till the job is imported, in `VerbCommand`
        atexit.register(gc.freeze)  # spares a search through all that is about to go anyway
        _clean_up_when_stopped()
        _use_own_gis_data()
        _keep_threads_from_spinning()
        _keep_freed_memory()
        sys.setswitchinterval(_TURN_S)
    with worded(command_line=True):
        try:
            words = take_language(sys.argv[1:] if arguments is None else arguments)
            prepare_streams()
            # Given the words, Click expands none. It would take map[1].tif for map1.tif.
            Verbs().main(words, prog_name="fanyan")
        except FanyanError as error:
            show_error(error)
            sys.exit(2)


def _clean_up_when_stopped() -> None:
    """A cluster's time limit, or a closed terminal, would end it with its drafts left behind."""
    for number in signal.Signals:
        is_fatal = number.name in _STOPPING_SIGNALS and signal.getsignal(number) == signal.SIG_DFL
        if is_fatal:  # and not ignored, as under nohup
            signal.signal(number, lambda received, frame: sys.exit(_KILLED_STATUS + received))


def _keep_threads_from_spinning() -> None:
    """Beside other programs, threads that spin while they wait make training several times slower.

    The libraries read these settings as they load, for good. So only a command makes them.
    """
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def _keep_freed_memory() -> None:
    """Or glibc hands each block's arrays back to the system, and is slow to fault them in again."""
    if sys.platform == "linux" and platform.libc_ver()[0] == "glibc":
        for option, size in _MALLOC_OPTIONS.items():
            ctypes.CDLL(None).mallopt(option, size)


def _use_own_gis_data() -> None:
    """Forget the data of another PROJ and GDAL, which PostGIS's installer sets for all programs.

    The wheel of rasterio brings its own, and knows no coordinate system with an older one.
    """
    rasterio = find_spec("rasterio")
    if rasterio and Path(rasterio.origin or "").with_name("proj_data").is_dir():
        for name in ("PROJ_LIB", "PROJ_DATA", "GDAL_DATA"):
            os.environ.pop(name, None)
