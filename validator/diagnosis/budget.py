"""How many tiles to look at: a few percent of a large study's, and a useful minimum of a small one's."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Budget:
    cases: int
    tiles_per_case: int
    experiment_tiles: int
    map_cases: int
    map_tiles: int

    @classmethod
    def for_study(cls, cases: int, tiles: int, max_tiles: int) -> "Budget":
        """`tiles` is what the study has on one scanner."""
        sample = min(max(tiles // 40, 64), max_tiles)
        return cls(
            cases=min(cases, max_tiles),
            tiles_per_case=max(sample // max(cases, 1), 1),
            experiment_tiles=min(max(tiles // 400, 16), 64),
            map_cases=3 if tiles > 10_000 else 2,
            map_tiles=min(max(tiles // 1000, 9), 128),
        )
