import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import gameagents
from gameagents.config.sections import NetworkSettings
from gameagents.errors import InputError
from gameagents.learners.collector import Collector
from gameagents.models.network import Network
from gameagents.models.packing import PackedLayers
from gameagents.models.pixels import DensePixels, PackedPixels
from gameagents.models.sparse_fully_conv import SparseFullyConv
from gameagents.models.sparse_products import FeatureEmbedding
from gameagents.policy.coarse_to_fine import Tiling
from gameagents.specs import ActionSpec, Categorical, Feature, Function, Image, Layers, Point, Real, Vector

FEATURES = (
    Feature("side", 3, categorical=True),
    Feature("health", 10),
    Feature("type", 50, categorical=True),
)
OBSERVATION = {"screen": Layers(FEATURES, 11, 14), "camera": Image(4, 6, 3), "player": Vector(3, FEATURES)}
ACTION = ActionSpec(
    {
        "function": Categorical(130, mask="legal"),
        "from": Point(11, 14, over="screen"),
        "to": Point(11, 14, over="screen", mask="free"),
        "look": Point(4, 6, over="camera"),
        "force": Real((-1,), (3,)),
        "queued": Categorical(2),
    },
    function_head="function",
    functions=tuple(
        Function(
            str(index), [(), ("from", "to", "queued"), ("look", "force", "queued"), ("from",)][index % 4]
        )
        for index in range(130)
    ),
)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def unpacked(packed, tiling):
    """[..., layer, pixel]"""
    by_cell = packed.palette[packed.patches[packed.grids]]
    return by_cell[..., tiling.cell_of.numpy(), tiling.place_of.numpy(), :].swapaxes(-1, -2)


@given(
    st.tuples(*(st.integers(1, most) for most in (3, 9, 3, 3, 3, 3))),
    st.sampled_from([0, 0.05, 1]),
    st.sampled_from([np.int16, np.float32]),
)
def test_packing_loses_nothing_and_holds_nothing_twice(sizes, share_changed, dtype):
    steps, games, layers, grid, tall, wide = sizes
    random, tiling = np.random.default_rng(sizes), Tiling(grid * tall, grid * wide, grid)
    shape = steps, games, layers, grid * tall, grid * wide
    changes = random.integers(-2, 3, shape) * (random.random(shape) < share_changed)
    frames = (random.integers(2, size=shape[2:]) + changes).astype(dtype)
    rollout = PackedLayers.stack([PackedLayers.of(torch.from_numpy(step), tiling) for step in frames])
    frames, rows = frames.reshape(*shape[:3], -1), torch.randint(steps * games, (4,))
    minibatch = rollout.flatten(0, 1)[rows]
    assert np.array_equal(unpacked(rollout, tiling), frames)
    assert np.array_equal(unpacked(minibatch, tiling), np.concatenate(frames)[rows.numpy()])
    assert len(minibatch.patches) == len(np.unique(minibatch.grids))
    for table in (rollout.patches, rollout.palette, minibatch.patches, minibatch.palette):
        assert len(np.unique(table, axis=0)) == len(table)


@pytest.mark.parametrize("side, constant_layers", [(16, 0), (64, 0), (64, 12)])
def test_the_number_of_patches_depends_on_neither_resolution_nor_constant_layers(side, constant_layers):
    frames = torch.full((20, 1 + constant_layers, side, side), 191, dtype=torch.int16)
    frames[:, 0, :2, :2] = 5
    frames[::2, 0, -1, -1] = 7
    packed = PackedLayers.of(frames, Tiling(side, side, 8))
    assert (len(packed.patches), len(packed.palette)) == (3, 3)


@pytest.mark.parametrize("exporting", [False, True])
def test_features_add_their_rows_and_zero_adds_nothing(monkeypatch, exporting):
    monkeypatch.setattr(torch.compiler, "is_exporting", lambda: exporting)
    embedding = FeatureEmbedding([*FEATURES, Feature("minerals", 99, logarithmic=True)], 4)
    found = embedding(torch.tensor([[0, 0, 0, 0], [2, 5, 7, 0], [-1, 0, 900, -9]]))
    side, (health,), kind, (minerals,) = embedding.table.split([2, 1, 49, 1])
    expected = [health * 0, side[1] + health / 2 + kind[6], kind[-1] - minerals / 2]
    torch.testing.assert_close(found, torch.stack(expected))


def inputs(rows):
    batch = {
        name: (torch.randint(3, (rows, *entry.shape)) * (torch.rand(rows, *entry.shape) < 0.1)).short()
        for name, entry in OBSERVATION.items()
    }
    batch["screen"][:, 1] += 4
    batch["camera"] *= 100
    legal = (torch.rand(rows, 130) < 0.5) & (torch.arange(130) % 9 == 1)
    return batch | {"legal": legal, "free": torch.rand(rows, 11 * 14) < 0.5}


def network(**settings):
    built = Network(
        lambda: SparseFullyConv(
            OBSERVATION, ACTION, grid=4, blocks={"camera": 0}, channels=4, hidden=8, rarity=0.5, pixel_gain=2
        ),
        inputs(1),
        ACTION,
        NetworkSettings(autoregressive=True, **settings),
    )
    for weight in built.parameters():  # so that no head is nearly uniform
        weight.data += 0.1 * torch.randn_like(weight)
    return built


def test_a_cell_holds_the_moments_of_its_pixels_less_the_mean_of_all_cells():
    model, screen = SparseFullyConv(OBSERVATION, ACTION, grid=4, blocks=0), inputs(2)["screen"]
    tower, sums = model.towers[0], torch.zeros(2, 4, 4, 4, 16)
    for y, x in itertools.product(range(11), range(14)):
        across, down = 3**0.5 * ((x % 4 + 0.5) / 2 - 1), 3**0.5 * ((y % 3 + 0.5) / 1.5 - 1)
        terms = torch.tensor([1, across, down, across * down])
        sums[:, y // 3, x // 4] += terms[:, None] * tower.embedding(screen[:, :, y, x]).relu()[:, None]
    cells = tower.stem(sums.flatten(3)).relu().log1p().flatten(1, 2)
    torch.testing.assert_close(
        tower(screen)[0].cells, cells - cells.mean(1, keepdim=True), atol=1e-4, rtol=1e-4
    )


@pytest.mark.parametrize("core", [None, "gru"])
def test_the_sparse_way_gives_the_results_and_two_derivatives_of_the_dense_one(monkeypatch, core):
    built, batch = network(core=core, core_size=4), inputs(24)
    weights, state = list(built.parameters()), torch.randn(24, 4) if core else None
    with torch.no_grad():
        actions = built(batch, state).policy.choose()

    def results():
        policy, value, *_ = built(batch, state)
        outputs = [policy.log_prob(actions), *policy.entropies(actions), value]
        slopes = torch.autograd.grad(sum(output.mean() for output in outputs), weights, create_graph=True)
        bends = torch.autograd.grad(sum(slope.sum() for slope in slopes), weights, materialize_grads=True)
        heads = [policy.head(name, actions).probs for name in ("function", "from", "to", "look", "queued")]
        for name, chances in zip(("function", "from", "to", "look"), heads, strict=False):
            log_probs = policy.head_log_probs(actions)[name]
            chosen = chances[range(24), actions[name]].log()
            torch.testing.assert_close(log_probs, chosen.where(log_probs != 0, 0), atol=1e-4, rtol=1e-4)
        return outputs, slopes, bends, heads, policy.head_log_probs(actions), policy.choose(greedy=True)

    sparse = results()
    monkeypatch.setattr(torch.compiler, "is_exporting", lambda: True)
    torch.testing.assert_close(sparse, results(), atol=1e-3, rtol=1e-3)


def test_bf16_stays_near_fp32():
    built, batch = network(), inputs(8)
    exact = built(batch)
    actions = exact.policy.choose()
    built.set_precision("bf16")
    torch.testing.assert_close(
        built(batch).policy.log_prob(actions), exact.policy.log_prob(actions), atol=0.2, rtol=0.02
    )


def test_a_rollout_of_constant_layers_is_stored_in_a_small_part_of_their_size(session):
    settings = {"sc2.backend": "sim", "sc2.screen": 64, "sc2.screen_layers": "all"}
    opened = session("sc2/MoveToBeacon", settings, model="sparse_fully_conv", num_envs=2)
    screen = Collector(opened.agent, opened.trainer.games(), pack=True).collect(16).inputs["screen"]
    dense_bytes = 16 * opened.trainer.games().observation["screen"].nbytes
    assert sum(array.nbytes for array in vars(screen).values()) < dense_bytes / 50


def test_it_plays_a_game_without_point_heads(train):
    run = train("marauders", {"env.max_episode_steps": 20}, model="sparse_fully_conv")
    assert gameagents.evaluate(run.agent, 2).lengths == [20, 20]


def test_an_unknown_entry_is_named():
    with pytest.raises(InputError, match="Did you mean 'screen'"):
        SparseFullyConv(OBSERVATION, ACTION, grid={"scren": 4})


@pytest.mark.parametrize("exporting", [False, True])
def test_with_rarity_each_kind_of_cell_and_of_pixel_in_it_starts_equally_likely(monkeypatch, exporting):
    monkeypatch.setattr(torch.compiler, "is_exporting", lambda: exporting)
    observation, action = {"map": Layers(FEATURES[:1], 16, 16)}, ActionSpec({"at": Point(16, 16, over="map")})
    picture = torch.zeros(1, 1, 16, 16, dtype=torch.uint8)
    picture[..., 0, 0], picture[..., 8:10, 8:10] = 1, 2
    model = SparseFullyConv(observation, action, grid=4, salience=0, rarity=1)
    chances = model({"map": picture}).heads["at"](torch.zeros(1, 64), None).probs.view(16, 16)
    # Three kinds of cell, of which two hold a thing and open ground.
    assert [chances[picture[0, 0] == kind].sum().item() for kind in range(3)] == pytest.approx(
        [2 / 3, 1 / 6, 1 / 6], abs=0.02
    )


@pytest.mark.parametrize("rarity", [0, 1, 2])
def test_a_cells_match_is_the_log_of_its_pixels_weighted_mean_odds(rarity):
    frames = torch.randint(4, (5, 1, 6, 6)) * (torch.rand(5, 1, 6, 6) < 0.4)
    packed, rows = PackedLayers.of(frames, Tiling(6, 6, 2)), torch.tensor([4, 1, 1])
    table, query = torch.randn(4, 3), torch.randn(3, 3)
    by_cell = frames[:, 0].unfold(1, 3, 3).unfold(2, 3, 3).reshape(5, 4, 9)
    expected = torch.zeros(3, 4)
    for row, cell in itertools.product(range(3), range(4)):
        pixels = by_cell[rows[row], cell].tolist()
        weights = torch.tensor([float(pixels.count(pixel)) ** -rarity for pixel in pixels])
        expected[row, cell] = ((table[pixels] @ query[row]).exp() @ weights / weights.sum()).log()
    colours = table[packed.palette[:, 0].astype(int)]
    for pixels in (PackedPixels(packed, colours), DensePixels(by_cell[..., None], table[by_cell])):
        torch.testing.assert_close(pixels.cell_matches(rows, query, rarity), expected)
        assert pixels.cell_matches(rows, 1000 * query, rarity).isfinite().all()
