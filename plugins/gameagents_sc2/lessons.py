"""The steps of the BuildMarines curriculum. They are our own, so only the simulator plays them."""

from dataclasses import replace

from gameagents_sc2.maps import BUILD_MARINES
from gameagents_sc2.scenario import Points, Spawn
from gameagents_sc2.units import BARRACKS, SUPPLY_DEPOT

_LESSON = replace(BUILD_MARINES, seconds=180, score_trained={}, scripted=None, reference_scores={})
_DEPOT = Spawn(SUPPLY_DEPOT, 1, Points([(28, 36)]))
_BARRACKS = Spawn(BARRACKS, 3, Points([(35.5, 27.5), (35.5, 31.5), (35.5, 23.5)]))

LESSONS = {
    lesson.name: lesson
    for lesson in (
        replace(
            _LESSON,
            name="BuildDepots",
            description="BuildMarines' base, with a point for each supply depot. Simulator only.",
            seconds=90,
            score_built={SUPPLY_DEPOT: 1},
        ),
        replace(
            _LESSON,
            name="BuildBarracks",
            description="BuildMarines' base and a depot, with a point for each barracks. Simulator only.",
            setup=(*BUILD_MARINES.setup, _DEPOT),
            seconds=100,
            # One who has learnt to spend each 100 minerals on a depot would never save up for barracks.
            minerals=450,
            score_built={BARRACKS: 1},
        ),
        replace(
            _LESSON,
            name="TrainMarines",
            description="BuildMarines from a depot and three barracks. Simulator only.",
            setup=(*BUILD_MARINES.setup, _DEPOT, _BARRACKS),
            score_trained=BUILD_MARINES.score_trained,
            scripted=BUILD_MARINES.scripted,
        ),
    )
}
