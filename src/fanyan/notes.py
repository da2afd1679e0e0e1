"""Messages for the user, kept as templates so that they can be worded when they are shown.

A template is one whole English sentence, or a few, written as a literal so that gettext's tools
find it. It has three kinds of placeholder:

``{count:,}``, ``{scene.name}``, ``{scores[rmse]:.2f}``
    A value, as in `str.format`. It may be another `Note`, or a list, which is joined by commas.
``{--scale}``, ``{--method=ridge}``, ``{--leads={leads}}``
    An option: ``--scale`` on the command line, and ``scale=`` in Python.
``{fanyan gas simulate}``
    A verb: ``fanyan gas simulate`` on the command line, and ``fanyan.gas.simulate`` in Python.
"""

import enum
import gettext
import re
import string
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, Self

from fanyan.languages import catalogue, current_language

PLACEHOLDER = re.compile(
    r"\{(?P<flag>--[\w-]+)(?:=(?P<setting>\{[^{}]+\}|[^{}]+))?\}"
    r"|\{(?P<verb>fanyan [a-z ]+)\}"
    r"|\{(?P<value>(?P<name>[^\W\d]\w*)[^{}]*)\}"
)
# What Python calls each declared option, by its flag. `fanyan.options` fills it.
KEYWORDS: dict[str, str] = {}
_MOST_LISTED = 12


class Level(enum.StrEnum):
    """How much a note matters. A conflict is an option that overrules what a file says."""

    INFORMATION = "information"
    CONFLICT = "conflict"
    WARNING = "warning"


@dataclass(frozen=True)
class _Wording:
    translations: gettext.NullTranslations | None = None  # those of the current language
    command_line: bool = False


_wording: ContextVar[_Wording] = ContextVar("wording", default=_Wording())  # noqa: B039 (frozen)


@contextmanager
def worded(
    *, translations: gettext.NullTranslations | None = None, command_line: bool | None = None
) -> Iterator[None]:
    """Word the notes that are shown inside this block in another language, or with flags."""
    changes = {"translations": translations, "command_line": command_line}
    given: dict[str, Any] = {name: value for name, value in changes.items() if value is not None}
    token = _wording.set(replace(_wording.get(), **given))
    try:
        yield
    finally:
        _wording.reset(token)


def current_wording() -> dict[str, Any]:
    """The arguments with which `worded` gives another process the wording of this one."""
    return dict(vars(_wording.get()))


@dataclass(unsafe_hash=True, init=False)
class Note:
    """A message with a level, a translatable template and its values. `str` words it.

    Parameters
    ----------
    template
        English text with placeholders.
    **values
        What the placeholders name. Only their text is kept, so a note is small and can be stored.

    Examples
    --------
    >>> note = Note("{count:,} pixels are dark. Check {--scale}.", count=1200)
    >>> print(note)
    1,200 pixels are dark. Check scale=.
    >>> note.level, note.options
    (<Level.INFORMATION: 'information'>, ['--scale'])
    """

    template: str
    values: "Mapping[str, list[Note | str]]" = field(hash=False)
    level: Level

    def __init__(self, template: str, /, **values: object) -> None:
        self.template, self.level = template, Level.INFORMATION
        self.values = dict(_filled(template, values))

    def __str__(self) -> str:
        if self.level is Level.WARNING:
            return tr("WARNING: {message}", message=self)
        return self.text

    @property
    def text(self) -> str:
        """The message in the current language, with no word of its level."""
        translations = _wording.get().translations or catalogue(current_language())
        template = translations.gettext(self.template) if self.template else ""
        return closed_up(PLACEHOLDER.sub(self._word, template))

    @property
    def options(self) -> list[str]:
        """The flags of the options that it names, which are those that answer it."""
        return [match["flag"] for match in PLACEHOLDER.finditer(self.template) if match["flag"]]

    @property
    def important(self) -> bool:
        """Whether the user must not miss it: a warning or a conflict."""
        return self.level is not Level.INFORMATION

    def at(self, level: Level) -> Self:
        """The same message at another level."""
        note = type(self)(self.template)
        note.values, note.level = self.values, level
        return note

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        """The note that `dataclasses.asdict` made this record of."""
        note = cls(record["template"]).at(Level(record["level"]))
        note.values = {
            key: [item if isinstance(item, str) else cls.from_record(item) for item in items]
            for key, items in record["values"].items()
        }
        return note

    def _word(self, match: re.Match[str]) -> str:
        if match["flag"]:
            setting = PLACEHOLDER.sub(self._word, match["setting"] or "")
            return _spelled(match["flag"], setting)
        if match["verb"]:
            verb = match["verb"] if _wording.get().command_line else match["verb"].replace(" ", ".")
            return f"`{verb}`"
        if match["value"] not in self.values:
            return match[0]
        items = self.values[match["value"]]
        return tr(", ").join(item if isinstance(item, str) else item.text for item in items)


Text = Note | str  # a message, or text that is worded already


class Summary(list[str]):
    """What was said about a result: a list of sentences, with the `notes` behind them.

    Parameters
    ----------
    notes
        They are worded at once, in the current language.

    Examples
    --------
    >>> Summary([warning("the image is dark.")])
    ['WARNING: the image is dark.']
    """

    def __init__(self, notes: Iterable[Note] = ()) -> None:
        self.notes = list(notes)
        super().__init__(map(str, self.notes))


def warning(template: str, /, **values: object) -> Note:
    """A note that gives a reason to doubt a result. It is shown after "WARNING: "."""
    return Note(template, **values).at(Level.WARNING)


def conflict(template: str, /, **values: object) -> Note:
    """A note that an option overrules what a file says, or has no effect."""
    return Note(template, **values).at(Level.CONFLICT)


def tr(template: str, /, **values: object) -> str:
    """A template worded at once, for a label or a heading. Use it only inside a function."""
    return Note(template, **values).text


def verbatim(text: str) -> Note:
    """A note of text that has no template, such as a library's message."""
    return Note("{text}", text=text)


def listed(items: Iterable[object], most: int = _MOST_LISTED) -> Note:
    """Items joined by commas, with a long list cut short."""
    items = list(items)
    if len(items) <= most:
        return Note("{items}", items=items)
    return Note("{items} and {count:,} more", items=items[:most], count=len(items) - most)


def sentences(notes: Iterable[Note]) -> Note:
    """Several notes as one paragraph, for a message whose parts depend on the case."""
    parts = {f"part{number}": note for number, note in enumerate(notes)}
    template = " ".join(f"{{{name}}}" for name in parts)
    return Note(template, **parts)


def as_lines(notes: Iterable[Note]) -> str:
    """Notes in the current language, one to a line, for an attribute or a tag of an output."""
    return "\n".join(map(str, notes))


def closed_up(text: str) -> str:
    """Joined sentences, less the space that a Chinese full stop does not take."""
    return text.replace("。 ", "。")


def _filled(template: str, values: Mapping[str, object]) -> Iterator[tuple[str, list[Note | str]]]:
    """Each placeholder of a value, with the text or the notes that fill it."""
    for match in PLACEHOLDER.finditer(template):
        if match["setting"]:
            yield from _filled(match["setting"], values)
        elif match["name"] in values:
            path, _, style = match["value"].partition(":")
            value = string.Formatter().get_field(path, (), values)[0]
            items = value if isinstance(value, list | tuple) else [value]
            yield match["value"], [i if isinstance(i, Note) else format(i, style) for i in items]


def _spelled(flag: str, setting: str) -> str:
    """An option, and any value for it, as the user would type them."""
    if _wording.get().command_line:
        joint = "=" if setting.startswith("-") else " "
        return f"{flag}{joint}{setting}" if setting else flag
    keyword = KEYWORDS.get(flag, flag.removeprefix("--").replace("-", "_") + "=")
    if not setting:
        return keyword
    is_number = re.fullmatch(r"-?[\d.]+(e[-+]?\d+)?", setting)
    return f"{keyword.partition('=')[0]}={setting if is_number else repr(setting)}"
