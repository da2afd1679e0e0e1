"""Which cells of a coarse image are land, told from dense algae by their SWIR, size and shape."""

import numpy as np
import scipy

from fanyan.bloom.water import masks
from fanyan.bloom.water.masks import CANOPY_NIR, SOLID_NIR, dilate

# The thresholds here are judgements, developed on real scenes and on simulated ones.
_GREEN_NIR_LESS_RED = 0.015  # a cell with this much red edge holds some algae or plants
_MARSH_NIR = 0.04  # the least excess of marsh, and of shadows on land
_BARE_RED = 0.04  # the excess of a cell that holds some sand, rock or surf
_SUNLIT_NIR, _SUNLIT_SHARE = 0.16, 0.15  # at least this share of any land is so bright, or bare
_ALGAL_GREEN_TO_NIR, _ALGAL_GREEN_TO_RED = 0.4, 1.4  # water full of algae is greener than any land
_VIVID_GREEN = 0.07  # green less red, over the NIR: a canopy shades itself, and stays under this
_LAND_DEPTH_M = 200.0  # wide land reaches at least this far from any water
_LARGEST_MAT_KM2 = 10.0
SMALLEST_LAKE_KM2 = 0.25
_COAST_CELLS = 3  # a narrow patch this near to land is likely a pier or a spit
# A patch has a sharp edge if less than this share of the ring around it is green.
_SHARP_WIDE, _SHARP_COASTAL, _SHARP_OFFSHORE = 0.4, 0.6, 0.1
_NEIGHBOURS = np.ones((3, 3), bool)


class Cells:
    """A coarse image of `excess` reflectance, whose cells are `cell_m` across, and what they show.

    Attributes
    ----------
    known, cloud, solid
        Those with data, under cloud, and as bright as land or a mat of algae.
    green
        Those that hold some algae or plants.
    border
        Those at the edge of the data.
    """

    def __init__(self, excess: np.ndarray, cell_m: float) -> None:
        self.excess, self.cell_m, self.cell_km2 = excess, cell_m, cell_m**2 / 1e6
        _, _, red, self.nir = excess
        self.known, self.cloud = np.isfinite(self.nir), masks.is_cloud(excess)
        self.solid = masks.is_solid(excess) & ~self.cloud
        self.green = (self.nir - red > _GREEN_NIR_LESS_RED) & ~self.cloud
        self.border = dilate(np.pad(~self.known, 1, constant_values=True), 1)[1:-1, 1:-1]

    def land(self, wet: np.ndarray, dry: np.ndarray) -> np.ndarray:
        """Land, with its ponds and the cloud over it.

        `wet` and `dry` are the cells that other evidence shows to be water, and to be land.
        """
        _, green, red, nir = self.excess
        algal = (green > _ALGAL_GREEN_TO_NIR * nir) & (green > _ALGAL_GREEN_TO_RED * red)
        solid = self.solid & ~wet & ~algal
        if solid.any():
            patches = Patches(solid)
            plainly_land = patches.count(dry | ~self.green | (nir > _SUNLIT_NIR))
            solid = patches.where(plainly_land > _SUNLIT_SHARE * patches.count(solid))
        land = self.shaped_like_land(solid) | dry
        if not land.any():
            return land
        land |= self.with_marsh(land) & ~wet & ~algal

        # What land encloses is a pond or a shadow, unless it is a lake's worth or all the water.
        rest = Patches(self.known & ~land & ~self.cloud)
        water_km2 = rest.count(~self.green | algal | (wet & (self.nir > SOLID_NIR))) * self.cell_km2
        only_water = rest.touch(self.border) & (water_km2 > water_km2.sum() / 2)
        small = (water_km2 < SMALLEST_LAKE_KM2) & ~only_water
        land = self.with_cloud(land | rest.where(rest.touch(dilate(land, _COAST_CELLS)) & small))
        return land & ~(self.cloud & wet)

    def shaped_like_land(self, solid: np.ndarray) -> np.ndarray:
        """The `solid` patches that are thick or as bright as a canopy, and have no feathered edge.

        Algae thin out into the water, where a shore ends at once.
        """
        if not solid.any():
            return solid
        reach = max(round(_LAND_DEPTH_M / self.cell_m), 1)
        interior = solid & ~dilate(self.known & ~solid & ~self.cloud, reach)

        # Wide patches first: the mainland and the islands.
        wide = Patches(solid & dilate(interior, reach + 1))
        huge = wide.count(wide.mask) * self.cell_km2 > _LARGEST_MAT_KM2
        sharp = wide.share_around(self.green) < _SHARP_WIDE
        land = wide.where(huge | wide.touch(self.border) | sharp)

        # Then narrow ones, which must be as bright as a canopy and no part of a mat of algae.
        narrow = Patches(solid & ~wide.mask)
        coastal = narrow.touch(dilate(land, _COAST_CELLS))
        most_green = np.where(coastal, _SHARP_COASTAL, _SHARP_OFFSHORE)
        sharp = narrow.share_around(self.green & ~land) < most_green
        on_mat = narrow.touch(dilate(wide.mask & ~land, 1))
        return land | narrow.where(narrow.touch(self.nir > CANOPY_NIR) & sharp & ~on_mat)

    def islands_of_plants(self, land: np.ndarray, dry: np.ndarray) -> np.ndarray:
        """The land that may be a mat with a sharp edge: all plants, with nothing bare or `dry`."""
        _, _, red, nir = self.excess
        patches, plants = Patches(dilate(land, 1)), land & masks.is_mat(self.excess)
        bare = (red > _BARE_RED) & (nir > _MARSH_NIR) & ~masks.is_mat(self.excess)
        km2 = patches.count(plants) * self.cell_km2
        return plants & patches.where(~patches.touch(bare | dry) & (km2 < _LARGEST_MAT_KM2))

    def vivid_shores(self, land: np.ndarray, dry: np.ndarray) -> np.ndarray:
        """The land that may be a mat against a shore: plants by the water, greener than a canopy.

        A thin strip does not count, since leaves that share a cell with shallows are as green.
        """
        _, green, red, nir = self.excess
        vivid = land & ~dry & masks.is_mat(self.excess) & (green - red > _VIVID_GREEN * nir)
        interior = vivid & ~dilate(~vivid, 1)
        if not interior.any():
            return interior
        patches, water = Patches(vivid), self.known & ~land & ~self.cloud
        return patches.where(patches.touch(interior) & patches.touch(dilate(water, 2)))

    def with_marsh(self, land: np.ndarray) -> np.ndarray:
        """The land, and the marsh and shadows beside it."""
        return scipy.ndimage.binary_dilation(
            land, _NEIGHBOURS, mask=self.green & (self.nir > _MARSH_NIR)
        )

    def with_cloud(self, land: np.ndarray) -> np.ndarray:
        """The land, and the cloud whose nearest clear cell is land."""
        if not self.cloud.any():
            return land
        nearest = scipy.ndimage.distance_transform_cdt(
            self.cloud | ~self.known, return_distances=False, return_indices=True
        )
        return land | (self.cloud & land[tuple(nearest)])


class Patches:
    """The connected parts of a mask. Each measure is an array with an entry for every part."""

    def __init__(self, mask: np.ndarray) -> None:
        self.mask = mask
        self.numbers, self.total = scipy.ndimage.label(mask, _NEIGHBOURS)

    def count(self, cells: np.ndarray) -> np.ndarray:
        """How many of the cells lie in each patch."""
        return np.bincount(self.numbers[cells & self.mask], minlength=self.total + 1)

    def touch(self, cells: np.ndarray) -> np.ndarray:
        """Whether any of the cells lies in each patch."""
        return self.count(cells) > 0

    def share_around(self, cells: np.ndarray) -> np.ndarray:
        """Their share of the ring two cells out, since nearer cells are mixed with the patch."""
        ring = dilate(self.mask, 2) & ~dilate(self.mask, 1)
        owners = scipy.ndimage.maximum_filter(self.numbers, 5)[ring]
        sizes = np.bincount(owners, minlength=self.total + 1)
        return np.bincount(owners, cells[ring], self.total + 1) / sizes.clip(1)

    def where(self, chosen: np.ndarray) -> np.ndarray:
        """The cells of the chosen patches."""
        return chosen[self.numbers] & self.mask
