"""One slide to its feature files. This is the whole job, on one machine and on a cluster alike."""

from collections.abc import Callable
from contextlib import ExitStack, closing

from validator.errors import ScanError
from validator.extraction import reader
from validator.extraction.cache import Stamp, stamp_of, writing_to
from validator.extraction.engine import STALE_PROBE_DISTANCE, Engine, largest_distance
from validator.extraction.outcomes import Extracted
from validator.features import Bag, Origin, inspect_bag, writing_bag
from validator.runtime.files import sha256_json
from validator.runtime.watch import LostInputError
from validator.slides import READER_VERSION, Survey
from validator.study import Scan

# Raise it when the same tiles and encoder would give other features.
EXTRACTION_VERSION = 1
# A remembered hash also says that the file passed this reader's check for damage.
HASHES = f"hashes-{READER_VERSION}"


def recall_slide(scan: Scan, survey: Survey, engine: Engine) -> Extracted | None:
    """Return a slide's features if the cache can supply them without the slide being read."""
    stamp = stamp_of(scan.path)
    sha256 = engine.cache.recall(HASHES, stamp.key) if stamp else None
    if sha256 is None:
        return None
    bags = _cached_bags(_origins(scan, survey, sha256, engine), engine)
    return _extracted(bags, sha256, reused=True) if len(bags) == len(engine.records) else None


def extract_slide(
    scan: Scan, survey: Survey, engine: Engine, advance: Callable[[int], None], turn: int, threads: int = 1
) -> Extracted | ScanError:
    """Read a slide once for all the encoders that lack its features. `advance` is told of every tile, even so.

    `turn` decides the device that it starts on, and `threads` read it. A training slide's blurred tiles are left out.
    """
    done = 0

    def count(tiles: int) -> None:
        nonlocal done
        done += tiles
        advance(tiles)

    outcome: Extracted | ScanError
    try:
        outcome = _extract(scan, survey, engine, count, turn, threads)
    except ScanError as error:
        if stamp_of(scan.path) is None:
            raise LostInputError.of(scan.path) from None
        outcome = error.with_traceback(None)  # whose frames hold batches of pixels
    advance(survey.n_tiles - done)
    return outcome


def _extract(
    scan: Scan, survey: Survey, engine: Engine, advance: Callable[[int], None], turn: int, threads: int
) -> Extracted:
    stamp = stamp_of(scan.path)
    if stamp is None:
        raise LostInputError.of(scan.path)
    sha256 = _content_sha256(scan, stamp, engine)
    origins = _origins(scan, survey, sha256, engine)
    bags = _cached_bags(origins, engine)
    missing = {slug: origin for slug, origin in origins.items() if slug not in bags}
    if missing:
        _refuse_again_cheaply(scan, survey, stamp, engine)
        try:
            _embed(scan, survey, stamp, missing, engine, advance, turn, threads)
        except ScanError:
            engine.cache.remember("refused", stamp.key, "refused")
            raise
        bags = _cached_bags(missing, engine) | bags
        if len(bags) < len(origins):
            with writing_to(engine.cache.root):
                raise OSError("what was just written does not read back")
    return _extracted({slug: bags[slug] for slug in origins}, sha256, reused=not missing)


def _content_sha256(scan: Scan, stamp: Stamp, engine: Engine) -> str:
    path = scan.path
    sha256 = engine.cache.recall(HASHES, stamp.key)
    if sha256 is None:
        timeout_s = reader.patience_s(stamp.size)
        sha256 = engine.children.call(path, reader.content_sha256, path, scan.mpp, timeout_s=timeout_s)
        if stamp.settled:
            engine.cache.remember(HASHES, stamp.key, sha256)
    return sha256


def _origins(scan: Scan, survey: Survey, sha256: str, engine: Engine) -> dict[str, Origin]:
    """Return how each encoder's features are to be made. The cache key covers all that could change them."""
    common = {
        "versions": [EXTRACTION_VERSION, READER_VERSION],
        "slide": sha256,
        "mpp": scan.mpp,
        "survey": survey.model_dump_json(),
        "tiling": engine.tiling.model_dump(),
        "blur_filter": scan.scanner is None,
        "device": engine.kind,
        **({"colour_table": scan.colour.digest} if scan.colour else {}),
    }
    return {
        slug: Origin(
            encoder_name=record.name,
            fingerprint=record.fingerprint,
            tiling=engine.tiling,
            precision=record.precision,
            slide_sha256=sha256,
            cache_key=sha256_json(common | {"encoder": record.fingerprint, "precision": record.precision}),
        )
        for slug, record in engine.records.items()
    }


def _cached_bags(origins: dict[str, Origin], engine: Engine) -> dict[str, Bag]:
    bags = {}
    for slug, origin in origins.items():
        try:
            bag = inspect_bag(engine.cache.features(slug, origin.cache_key))
        except ScanError:
            continue
        if bag.header is None or bag.probes is None or bag.header.origin.cache_key != origin.cache_key:
            continue
        if largest_distance([bag.probes[:1], engine.probes[slug][:1]]) <= STALE_PROBE_DISTANCE:
            bags[slug] = bag
    return bags


def _refuse_again_cheaply(scan: Scan, survey: Survey, stamp: Stamp, engine: Engine) -> None:
    """A slide that failed before is read without the encoders first. The failure may have been the network's."""
    if engine.cache.recall("refused", stamp.key):
        arguments = (scan.path, scan.mpp, survey, engine.tiling)
        timeout_s = reader.patience_s(stamp.size)
        list(engine.children.stream(scan.path, reader.check_tiles, *arguments, timeout_s=timeout_s))
        engine.cache.remember("refused", stamp.key, "")


def _embed(
    scan: Scan,
    survey: Survey,
    stamp: Stamp,
    origins: dict[str, Origin],
    engine: Engine,
    advance: Callable[[int], None],
    turn: int,
    threads: int,
) -> None:
    sharp_only = scan.scanner is None
    timeout_s = reader.patience_s(stamp.size)
    station = engine.stations[0]
    arguments = (scan.path, scan.mpp, survey, engine.tiling, threads, scan.colour, station.batch)
    tiles = engine.children.stream(scan.path, reader.read_tiles, *arguments, timeout_s=timeout_s, allocate=station.room)
    batches = engine.embed(tiles, list(origins), sharp_only, turn)
    seen = sharp = 0
    with writing_to(engine.cache.root), ExitStack() as files, closing(tiles), closing(batches):
        writers = {
            slug: files.enter_context(
                writing_bag(
                    engine.cache.features(slug, origin.cache_key),
                    origin,
                    engine.probes[slug],
                    expected_tiles=survey.n_tiles,
                    tile_px=survey.tile_px[0],
                )
            )
            for slug, origin in origins.items()
        }
        for embedded, coords in batches:
            seen, sharp = seen + len(coords), sharp + int(embedded.sharp.sum())
            for slug, writer in writers.items():
                writer.append(embedded.features[slug], coords[embedded.sharp] if sharp_only else coords)
                writer.blurred_share = 1 - sharp / seen
            advance(len(coords))
        _refuse_unless_whole(scan, survey, stamp, seen, sharp if sharp_only else seen)


def _refuse_unless_whole(scan: Scan, survey: Survey, stamp: Stamp, seen: int, kept: int) -> None:
    path, now = scan.path, stamp_of(scan.path)
    if now is None or now.key != stamp.key or seen != survey.n_tiles:
        raise ScanError(path, "The file changed while it was being read.", "Run again once it has been copied in full.")
    if not kept:
        fix = "Scan it again, or lower tiling.min_sharpness in the profile."
        raise ScanError(path, "Every tile of this training slide is blurred.", fix)


def _extracted(bags: dict[str, Bag], sha256: str, reused: bool) -> Extracted:
    header = next(iter(bags.values())).header
    assert header is not None
    return Extracted(bags, sha256, header.blurred_share, reused)
