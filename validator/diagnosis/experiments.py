"""Ranking the causes by experiment: take one difference away, embed again, and see how much of the distance goes.

Blur and compression cannot be undone, so the better tile is given them too.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np
import simplejpeg
from numpy.typing import NDArray
from scipy.fft import dctn, idctn

from validator import metrics
from validator.diagnosis.differences import ColourTransform, pixels_to_um
from validator.diagnosis.pairs import TilePairs
from validator.metrics import Estimate
from validator.metrics.bounds import jackknife
from validator.metrics.patients import Patients
from validator.registration.transform import Floats, Image, Orientation, Transform, warp
from validator.results.diagnosis import CauseName

MIN_BLUR_UM = 0.12
_LOSSLESS = 101
_TINY = 1e-9
_JPEG_BLOCK_PX = 16
_LOWEST_INDEX = 6
_RINGS = 14
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)

Rows = NDArray[np.int64]
Treatment = Callable[[int, Rows], Iterable[Image]]
"""Gives the treated tiles of one side, for some rows."""


@dataclass(frozen=True)
class Outcome:
    share: Estimate | None = None  # None where there was nothing to take away
    tiles: int = 0


class Experiments:
    def __init__(self, tiles: TilePairs, patients: NDArray[np.int64], size: int) -> None:
        """`patients` has an entry for each row of `tiles`, and at most `size` rows are embedded again."""
        self.tiles, self.patients = tiles, patients
        self.distances = metrics.paired_distances(*tiles.vectors)
        # Blank glass has no colour or focus to correct. The rest are taken at even ranks of their distance.
        scanned = np.flatnonzero(~tiles.compared.missed)
        ranked = scanned[np.argsort(self.distances[scanned], kind="stable")]
        count = min(size, len(ranked))
        self.rows = np.sort(ranked[((np.arange(count) + 0.5) * len(ranked) / max(count, 1)).astype(int)])

    def causes(self) -> dict[CauseName, Outcome]:
        tiles, blur = self.tiles, self.tiles.compared.blur_um
        missed = self._missed_tissue()
        rest = 1 - (missed.share.value if missed.share else 0)
        quality = np.array([self._qualities(row) for row in range(len(tiles.spots))])
        nothing = np.zeros(len(blur), np.bool_)
        plans: dict[CauseName, tuple[Treatment, NDArray[np.bool_], NDArray[np.bool_]]] = {
            "colour": (self._recoloured, nothing, ~nothing),
            "sharpness": (self._softened, blur > MIN_BLUR_UM, blur < -MIN_BLUR_UM),
            "compression": (self._compressed, quality[:, 0] > quality[:, 1], quality[:, 0] < quality[:, 1]),
            "scale": (self._rescaled, tiles.has_variant(0, "true_scale"), tiles.has_variant(1, "true_scale")),
        }
        return {name: self._run(plan[0], plan[1:], rest) for name, plan in plans.items()} | {"missed_tissue": missed}

    def residual_distance(self) -> float | None:
        """Return the distance between the first scanner's tiles and themselves, put out of place by the residual."""
        residuals = self.tiles.compared.residual
        rows = self.rows[np.isfinite(residuals[self.rows, 0, 0])]
        moved = self._each(lambda row, tile: displaced(tile, residuals[row], self.tiles.tile_um))
        return float(self._from_themselves("residual", moved, rows).mean()) if len(rows) else None

    def orientation_distance(self) -> float | None:
        """Return the same for the turns and flips, which the slide embeddings feel and the tile sample does not."""
        lie = {row: self.tiles.transform(self.tiles.spots[row].case).orientation for row in self.rows}
        rows = np.array([row for row, orientation in lie.items() if orientation != Orientation()], np.int64)
        turned = self._each(lambda row, tile: lie[row].apply(tile))
        return float(self._from_themselves("orientation", turned, rows).sum() / len(lie)) if len(rows) else None

    def _run(self, treatment: Treatment, where: tuple[NDArray[np.bool_], ...], rest: float) -> Outcome:
        if not any(treated[self.rows].any() for treated in where):
            return Outcome()
        vectors = [side[self.rows] for side in self.tiles.vectors]
        for side, treated in enumerate(where):
            vectors[side][treated[self.rows]] = self._embed(
                treatment.__name__, treatment, side, self.rows[treated[self.rows]]
            )
        share = _share_removed(self.distances[self.rows], metrics.paired_distances(*vectors), self.patients[self.rows])
        return Outcome(share.mapped(lambda value: value * rest), len(self.rows))

    def _missed_tissue(self) -> Outcome:
        """Had the tiles been scanned, they would lie at the distance of the others. That needs no embedding."""
        missed = self.tiles.compared.missed
        if not missed.any():
            return Outcome()
        usual = self.distances[~missed].mean() if not missed.all() else 0
        after = np.where(missed, np.minimum(self.distances, usual), self.distances)
        return Outcome(_share_removed(self.distances, after, self.patients), len(missed))

    def _embed(self, name: str, treatment: Treatment, side: int, rows: Rows) -> Floats:
        return self.tiles.embedder.vectors(lambda: treatment(side, rows), self.tiles.key, name, side, rows.tolist())

    def _from_themselves(self, name: str, treatment: Treatment, rows: Rows) -> Floats:
        return metrics.paired_distances(self.tiles.vectors[0][rows], self._embed(name, treatment, 0, rows))

    def _each(self, change: Callable[[int, Image], Image]) -> Treatment:
        return lambda side, rows: map(change, rows, self.tiles.pixels(side, rows))

    def _recoloured(self, side: int, rows: Rows) -> Iterator[Image]:
        return map(fit_colours(self.tiles, np.ones(len(self.distances), np.bool_)), self.tiles.pixels(side, rows))

    def _softened(self, side: int, rows: Rows) -> Iterator[Image]:
        return map(softened, self.tiles.pixels(side, rows), self.tiles.pixels(1 - side, rows))

    def _compressed(self, side: int, rows: Rows) -> Iterator[Image]:
        better, worse = self.tiles.pixels(side, rows), self.tiles.pixels(1 - side, rows)
        for row, tile, like in zip(rows, better, worse, strict=True):
            spot = self.tiles.spots[row]
            placed = spot.case.placement(self.tiles.pair[1 - side])
            yield compressed(
                tile, like, min(self._qualities(row)), placed.corners[spot.tile], placed.transform.orientation
            )

    def _rescaled(self, side: int, rows: Rows) -> Iterator[Image]:
        return self.tiles.pixels(side, rows, "true_scale")

    def _qualities(self, row: int) -> list[int]:
        surveys = self.tiles.spots[row].case.surveys
        return [surveys[scanner].description.jpeg_quality or _LOSSLESS for scanner in self.tiles.pair]


def fit_colours(tiles: TilePairs, among: NDArray[np.bool_]) -> ColourTransform:
    """Return the transform from the second scanner's colours to the first's, fitted on some of the rows."""
    colours = tiles.compared.colours[among & ~tiles.compared.missed]
    return ColourTransform.fit(colours[:, 1], colours[:, 0])


def _share_removed(before: Floats, after: Floats, patients: NDArray[np.int64]) -> Estimate:
    means = Patients(patients, len(before)).mean(np.stack([before, after]))
    whole = means.sum(axis=1, keepdims=True)
    sums = np.hstack([whole, whole - means]) + _TINY
    shares = 1 - sums[1] / sums[0]
    return jackknife(float(shares[0]), shares[1:])


def softened(tile: Image, like: Image) -> Image:
    """Take from `tile` as much detail at each spatial frequency as `like`, of the same tissue, lacks.

    A plain blur would also wipe out the sensor's noise, which a softer scanner still has, and encoders notice that.
    """
    ours, theirs = (dctn(image.astype(np.float32), axes=(0, 1), norm="forward") for image in (tile, like))
    edges = np.unique(np.geomspace(_LOWEST_INDEX, min(*tile.shape[:2], *like.shape[:2]), _RINGS).round())
    gains = np.sqrt(_ring_power(theirs, edges) / _ring_power(ours, edges))
    gains = np.minimum(gains / gains[0], 1)  # the coarsest ring tells contrast, which is another cause
    weights = np.interp(_radii(ours), np.sqrt(edges[1:] * edges[:-1]), gains).astype(np.float32)
    return np.clip(np.rint(idctn(ours * weights[..., None], axes=(0, 1), norm="forward")), 0, 255).astype(np.uint8)


def _radii(spectrum: NDArray) -> Floats:
    """An index counts half-waves across the tile, so it means the same at any pixel size."""
    return np.hypot(*np.ogrid[: spectrum.shape[0], : spectrum.shape[1]])


def _ring_power(spectrum: NDArray, edges: Floats) -> Floats:
    return np.histogram(_radii(spectrum), edges, weights=np.square(spectrum @ _LUMA, dtype=np.float64))[0] + 1e-9


def compressed(tile: Image, like: Image, quality: int, corner: tuple[int, int], orientation: Orientation) -> Image:
    """Compress `tile` as `like` was: at its pixel size, and with JPEG's blocks on the same tissue.

    `like` was cut at `corner` of a file in which the tissue lies in `orientation`.
    """
    if tile.shape != like.shape:
        shrinks = tile.shape[0] > like.shape[0]
        tile = cv2.resize(tile, like.shape[1::-1], interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LANCZOS4)
    left, top = (value % _JPEG_BLOCK_PX for value in corner)
    padded = np.pad(orientation.apply(tile), ((top, 0), (left, 0), (0, 0)), mode="reflect")
    stored = simplejpeg.encode_jpeg(np.ascontiguousarray(padded), quality, colorsubsampling="420")
    return orientation.undo(simplejpeg.decode_jpeg(stored)[top:, left:])


def displaced(tile: Image, residual: Floats, tile_um: float) -> Image:
    """Return the tile as far out of place as its partner on the other scanner is."""
    to_um = pixels_to_um(tile, tile_um)
    source = to_um.inverse @ Transform(residual).inverse @ to_um
    return warp(tile, source, (tile.shape[1], tile.shape[0]), cv2.INTER_LANCZOS4)
