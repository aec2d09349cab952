"""The models that point at a few places, and their compiled backends."""

import math

import numpy as np
import pytest
import torch

from gameagents import InputError
from gameagents.specs import ActionSpec, Categorical, Entities, Feature, Function, Layers, Point, Vector
from gameagents_models.edges import Dots, Spread
from gameagents_models.egocentric import Egocentric
from gameagents_models.graph import PaddedGraph
from gameagents_models.packed_graph import PackedGraph
from gameagents_models.places import Places
from gameagents_models.player_position import player_positions
from gameagents_models.polar_histogram import compiled_histogram, polar_bins, polar_histogram
from gameagents_models.radar import Radar
from gameagents_models.unit_graph import UnitGraph

COLUMNS = (
    *(Feature(name, 4, categorical=True) for name in ("kind", "owner")),
    *(Feature("x", 12), Feature("y", 9), Feature("is_selected")),
    *(Feature("health", 10), Feature("cargo", 10, logarithmic=True)),
)
UNITS = {
    "units": Entities(7, COLUMNS, position=("x", "y"), point_head="screen", owner="owner"),
    "player": Vector(3, (Feature("used", 50), Feature("gold", 99), Feature("cap", 50))),
}
ACTION = ActionSpec(
    {"function": Categorical(3), "screen": Point(9, 12, over="board")},
    function_head="function",
    functions=(Function("wait", ()), Function("move", ("screen",)), Function("attack", ("screen",))),
)
BOARD = Layers((Feature("side", 3, categorical=True), Feature("open"), Feature("heat", 8)), 9, 12)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def armies(games=40):
    """The first game has no entity, and padding falls anywhere."""
    units = torch.stack([torch.randint(high, (games, 7)) for high in (4, 3, 12, 9, 2, 11, 11)], 2)
    units[0] = 0
    return {"units": units.to(torch.int16), "player": torch.randint(50, (games, 3))}


def boards(games=20):
    board = torch.stack([torch.randint(high, (games, 9, 12)) for high in (2, 2, 9)], 1).to(torch.uint8)
    board[:, 0] *= 2
    for game in range(1, games):
        board[game, 0, torch.randint(9, (3,)), torch.randint(12, (3,))] = 1
    return board


def test_places_equal_the_dense_distribution_that_they_stand_for():
    pixels, scores = torch.tensor([[4, 1, 4], [0, 2, 5]]), torch.randn(2, 3)
    valid = torch.tensor([[False, True, True], [False, False, False]])
    weights = torch.ones(2, 6)
    weights[0, [1, 4]] += 6 * scores[0, 1:].exp()
    expected = weights / weights.sum(1, keepdim=True)
    places = Places(pixels, scores, valid, 6)
    torch.testing.assert_close(places.probs, expected)
    for pixel in range(6):
        torch.testing.assert_close(places.log_prob(torch.tensor([pixel] * 2)).exp(), expected[:, pixel])
    draws = Places(*(part[:1].expand(20_000, -1) for part in (pixels, scores, valid)), 6).sample()
    torch.testing.assert_close(draws.bincount() / len(draws), expected[0], atol=0.015, rtol=0)
    choices = torch.cat([torch.zeros(1), scores[0, 1:]]).softmax(0)
    assert places.entropy().tolist() == pytest.approx([-(choices * choices.log()).sum().item(), 0])
    split = torch.cat([choices[:1].expand(4) / 4, choices[1:]])
    assert Places(pixels, scores, valid, 6, 4).entropy()[0] == pytest.approx(-(split * split.log()).sum())


@pytest.mark.parametrize("width", [3, 8, 19])
def test_sums_along_edges_equal_indexing_to_the_second_derivative(width):
    to, source = (np.random.default_rng(rows).integers(rows, size=30).astype(np.uint32) for rows in (5, 6))
    rows, columns = torch.tensor(to.astype(int)), torch.tensor(source.astype(int))
    left, right = torch.randn(5, width, requires_grad=True), torch.randn(6, width, requires_grad=True)
    compiled = Spread.apply(Dots.apply(left, right, to, source), right, to, source, 5)
    plain = torch.zeros(5, width).index_add(
        0, rows, (left[rows] * right[columns]).sum(1, True) * right[columns]
    )
    results = []
    for sums in (compiled, plain):
        first = torch.autograd.grad((sums / 20).sin().sum(), (left, right), create_graph=True)
        results.append(
            [sums, *first, *torch.autograd.grad(sum(g.square().sum() for g in first), (left, right))]
        )
    torch.testing.assert_close(*results, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"kinds": (1, 3), "targets": (2, 3), "berth": 0.2},
        {"directions": 0, "columns": (), "focus": "none"},
    ],
)
def test_the_packed_graph_gives_the_policy_and_gradients_of_the_padded_one(monkeypatch, settings):
    model, observation = UnitGraph(UNITS, ACTION, **settings), armies()
    torch.nn.init.normal_(model.queries[0].out.weight, std=0.1)
    functions, results = torch.randint(3, (40,)), []
    for kind in (PackedGraph, PaddedGraph):
        monkeypatch.setattr("gameagents_models.unit_graph.PackedGraph", kind)
        features = model(observation)
        log_probs = features.pointers["screen"](features.vector, functions).log_probs
        loss = features.vector.square().mean() + log_probs.square().mean()
        results.append([features.vector, log_probs, *torch.autograd.grad(loss, list(model.parameters()))])
    torch.testing.assert_close(*results, atol=2e-4, rtol=1e-3)


def test_a_node_hears_those_near_it_and_those_on_the_way():
    layout = UnitGraph(UNITS, ACTION, directions=0, reach=4 / 12, berth=2 / 12)._layout
    me, between, far = (1, 1, 0, 0, 1, 0, 0), (2, 2, 5, 1, 0, 0, 0), (2, 2, 8, 0, 0, 0, 0)
    near, on_the_way = (
        PackedGraph(torch.tensor([[me, between, far]]), layout).pass_messages(torch.eye(3))[2].view(2, 3)
    )
    assert near.tolist() == pytest.approx([0, (1 - math.hypot(3, 1) / 4) ** 2, 1])
    assert on_the_way.tolist() == pytest.approx([1, (1 - 1 / 2) ** 2, 1], abs=1e-3)


def test_each_function_aims_for_itself_and_margins_are_differences():
    model, observation = UnitGraph(UNITS, ACTION), armies()
    features = model(observation)
    move, attack = (features.pointers["screen"](features.vector, torch.full((40,), n)).probs for n in (1, 2))
    assert not torch.equal(move, attack)
    (margins,) = model.margins({"player": torch.tensor([[47, 5, 50]])})
    assert margins.tolist() == [[pytest.approx(-math.log(4) / 2)]]


@pytest.mark.parametrize(("within", "area"), [(None, None), (1, None), (1, (2, 1, 9, 7))])
@pytest.mark.parametrize("count", [polar_histogram, compiled_histogram])
def test_a_sweep_counts_cells_by_direction_and_ring(monkeypatch, count, within, area):
    board = boards()
    monkeypatch.setattr(
        "gameagents_models.player_position.runs_compiled", lambda _: count is compiled_histogram
    )
    centres = player_positions(board, 1)
    counts = count(board, centres.round().long(), polar_bins(BOARD, within, 5, (2.5,), area))
    for cells, centre, counted in zip(board.tolist(), centres, counts, strict=True):
        marked = np.argwhere(np.array(cells[0]) == 1)
        middle = marked.mean(0) if len(marked) else np.zeros(2)
        sides, opens, heats = np.zeros((5, 2, 3)), np.zeros((5, 2, 5)), np.zeros((5, 2, 5))
        for y, x in np.ndindex(9, 12):
            down, across = np.array([y, x]) - middle.round()
            place = (
                round(math.atan2(down + 0.0, across + 0.0) * 5 / math.tau) % 5,
                int(math.hypot(down, across) > 2.5),
            )
            if (within is None or cells[1][y][x]) and (area is None or (2 <= x < 9 and 1 <= y < 7)):
                sides[*place, cells[0][y][x]] += 1
                opens[*place, 4 * cells[1][y][x]] += 1
                heats[*place, math.ceil(cells[2][y][x] / 2)] += 1
        expected = np.concatenate([sides, heats] if within else [sides, opens, heats], 2).reshape(5, -1)
        np.testing.assert_allclose(centre, middle[::-1], atol=1e-5)
        np.testing.assert_allclose(counted.expm1(), expected, atol=1e-3)


def test_a_radar_turns_with_the_board():
    square, action = Layers(BOARD.features, 9, 9), ActionSpec({"screen": Point(9, 9, over="board")})
    model, board = Radar({"board": square}, action, directions=12, stride=0.42), boards(1)[..., :9].clone()
    torch.nn.init.normal_(model.queries[0].out.weight, std=0.05)
    board[0, :, 4, 4] = torch.tensor([1, 0, 0])
    model._polar = model._polar._replace(within=1)  # which leaves out the centre, as it has no direction
    chances = []
    for turned in (board, board.rot90(2, (2, 3))):
        features = model({"board": turned})
        chances.append(features.pointers["screen"](features.vector, None).probs.view(9, 9))
    torch.testing.assert_close(chances[0].rot90(2), chances[1], atol=1e-5, rtol=1e-3)
    assert chances[0].max() > 2 / 81


@pytest.mark.parametrize("compiled", [False, True])
def test_the_window_moves_with_the_player_and_is_blank_past_the_edge(monkeypatch, compiled):
    monkeypatch.setattr("gameagents_models.egocentric.runs_compiled", lambda _: compiled)
    model, board = Egocentric({"board": BOARD}, ACTION, window=(2, 5, 3, 1), hidden=(11,)), boards()
    for cells, (x, y), seen in zip(
        board, player_positions(board, 1).round().long(), model({"board": board}), strict=True
    ):
        inputs = torch.zeros(4, 5, 8)
        for row, column in np.ndindex(5, 8):
            if 0 <= y + row - 3 < 9 and 0 <= x + column - 2 < 12:
                side, is_open, heat = cells[:, y + row - 3, x + column - 2].tolist()
                inputs[:, row, column] = torch.tensor([side == 1, side == 2, is_open, heat / 8])
        place = model.places(torch.stack([x, 12 + y])).sum(0)
        torch.testing.assert_close(seen, (inputs.flatten() @ model.cells + place).relu())


@pytest.mark.parametrize(
    "build, complaint",
    [
        (lambda: UnitGraph({"board": BOARD}, ACTION), "needs a set of entities"),
        (lambda: UnitGraph(UNITS, ACTION, columns=("helth",)), "Did you mean 'health'"),
        (lambda: Radar(UNITS, ACTION), "radar needs an observation of layers"),
        (lambda: Radar({"board": BOARD}, ACTION, within="opne"), "Did you mean 'open'"),
        (lambda: Egocentric({"board": BOARD}, ACTION, entry="bord"), "Did you mean 'board'"),
        (lambda: Egocentric({"board": BOARD}, ACTION, marker=3), "never holds 3"),
    ],
)
def test_what_cannot_work_is_refused(build, complaint):
    with pytest.raises(InputError, match=complaint):
        build()
