import math

import pytest
import torch
from torch.nn import functional

from gameagents.config.sections import NetworkSettings
from gameagents.models import FeatureEncoder, Features
from gameagents.models.fully_conv import FullyConv, PaperFullyConv
from gameagents.models.general import atari_net, auto, cnn, mlp, text
from gameagents.models.heads import build_head
from gameagents.models.network import Network
from gameagents.models.patches import Detail, PatchEncoder, Patches, Stem
from gameagents.models.sparse_fully_conv import SparseFullyConv
from gameagents.models.units import Geometry, UnitModel, UnitsBesideFullyConv
from gameagents.specs import (
    ActionSpec,
    Boolean,
    Categorical,
    Entities,
    Feature,
    Image,
    Layers,
    Point,
    Real,
    Tokens,
    Vector,
)

FEATURES = (
    Feature("side", 3, categorical=True),
    Feature("health", 10),
    Feature("type", 500, categorical=True),
    Feature("minerals", 99, logarithmic=True),
)
OBSERVATION = {
    "screen": Layers(FEATURES, 18, 21),
    "minimap": Layers(FEATURES[:1], 8, 8),
    "camera": Image(40, 44, 3),
    "player": Vector(4, FEATURES),
    "units": Entities(5, FEATURES),
    "chat": Tokens(6, 30),
}
ACTION = ActionSpec(
    {
        "kind": Categorical(3),
        "screen": Point(18, 21, over="screen"),
        "minimap": Point(8, 8, over="minimap", mask="mask", given="kind"),
        "keys": Boolean(2),
        "aim": Real((-1, 0), (1, 5)),
    }
)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def observations(rows):
    return {name: torch.randint(3, (rows, *entry.shape)) for name, entry in OBSERVATION.items()}


def test_features_are_scaled_one_hot_or_embedded():
    encoder = FeatureEncoder(FEATURES)
    encoded = encoder(torch.tensor([[2, 5, 317, 9]]))[0].tolist()
    assert encoded == pytest.approx(
        [0.5, math.log(10) / math.log(100), 0, 0, 1, *encoder.tables[0].weight[317].tolist()]
    )


@pytest.mark.parametrize("height, width, stride, share_lit", [(8, 12, 4, 0.02), (7, 5, 3, 0.5), (4, 4, 1, 0)])
def test_skipping_empty_patches_equals_plain_convolutions(height, width, stride, share_lit):
    source = PatchEncoder(Layers(FEATURES, height, width), stride)
    stem, detail = Stem(source, 6), Detail(source, 5)
    weights = [*source.parameters(), *stem.parameters(), *detail.parameters()]
    for weight in (stem.linear.bias, detail.kernel):
        torch.nn.init.normal_(weight)
    layers = torch.randint(3, (5, 4, height, width)) * (torch.rand(5, 4, height, width) < share_lit)
    padded = functional.pad(source.encoder(layers), (0, -width % stride, 0, -height % stride))
    kernel = stem.linear.weight.view(6, -1, stride, stride)
    expected = [
        functional.conv2d(padded, kernel, stem.linear.bias, stride).permute(0, 2, 3, 1),
        functional.conv2d(source.encoder(layers), detail.kernel, padding=2).flatten(1),
    ]
    found = [stem(source(layers)), detail(source(layers))]
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close([module(Patches(padded, None, 5)) for module in (stem, detail)], expected)
    losses = (sum(output.square().mean() for output in outputs) for outputs in (found, expected))
    torch.testing.assert_close(*(torch.autograd.grad(loss, weights) for loss in losses), atol=1e-4, rtol=1e-4)


def test_salience_favours_the_middle_of_a_thing_and_leaves_open_ground_alone():
    source = PatchEncoder(Layers(FEATURES, 12, 12), 4)
    layers = torch.zeros(1, 4, 12, 12, dtype=torch.int64)
    layers[0, 0, 2:7, 5:10] = 1
    logits = Detail(source, 5, salience=10)(source(layers)).view(12, 12)
    assert logits.argmax() == 4 * 12 + 7 and logits[9:].eq(0).all()
    torch.testing.assert_close(logits.max(), 10 * source.encoder(layers)[0, :, 4, 7].sum())


def test_each_cell_of_a_map_gives_the_logits_of_its_own_pixels():
    maps = torch.zeros(1, 1, 5, 6)
    maps[0, 0, 1, 5] = 1
    features = Features(torch.zeros(1, 2), {"screen": maps})
    logits = build_head("screen", ACTION, features, NetworkSettings())(features, None)
    assert logits.view(18, 21).nonzero().tolist() == [[row, 20] for row in range(4, 8)]


@pytest.mark.parametrize(
    "build", [FullyConv, PaperFullyConv, SparseFullyConv, atari_net, auto, cnn, mlp, text]
)
@pytest.mark.parametrize("core, precision", [(None, "bf16"), ("lstm", "fp32"), ("gru", "fp32")])
def test_every_model_trains_every_weight_with_every_kind_of_head(build, core, precision):
    bounded = "beta" if core else "gaussian"
    settings = NetworkSettings(core=core, core_size=8, bounded_actions=bounded, autoregressive=core == "gru")
    sizes = {"hidden": 16} if build is PaperFullyConv else {}
    network = Network(lambda: build(OBSERVATION, ACTION, **sizes), observations(1), ACTION, settings)
    network.set_precision(precision)
    inputs = observations(6) | {"mask": torch.rand(6, 3, 64) < 0.5}
    memory = (torch.randn(2, network.state_size), torch.zeros(3, 2, dtype=torch.bool)) if core else ()
    policy, value, *_ = network(inputs, *memory)
    actions = {name: action.detach() for name, action in policy.choose().items()}
    assert inputs["mask"][range(6), actions["kind"], actions["minimap"]].all()
    (policy.log_prob(actions) + value).sum().backward()
    assert all(weight.grad.isfinite().all() for weight in network.parameters())


def test_the_papers_form_has_the_papers_layers():
    spec = {"screen": Layers(FEATURES, 8, 8), "minimap": Layers(FEATURES, 8, 8), "player": Vector(11)}
    model = PaperFullyConv(spec, ActionSpec())
    convolutions = [
        (m.out_channels, m.kernel_size[0], m.stride[0])
        for m in model.modules()
        if isinstance(m, torch.nn.Conv2d)
    ]
    features = model({name: torch.ones(1, *entry.shape) for name, entry in spec.items()})
    assert convolutions == [(16, 5, 1), (32, 3, 1)] * 2
    assert features.vector.shape == (1, 256) and features.maps["screen"].shape == (1, 32 + 32 + 11, 8, 8)


@pytest.mark.parametrize("core", ["lstm", "gru"])
def test_a_core_remembers_within_an_episode_and_not_across_two(core):
    spec = {"x": Vector(2)}
    network = Network(lambda: mlp(spec, ACTION), {"x": torch.zeros(1, 2)}, ACTION, NetworkSettings(core=core))
    inputs = torch.randn(4, 2, requires_grad=True)
    value = network(
        {"x": inputs}, torch.zeros(1, network.state_size), torch.tensor([[1], [0], [1], [0]]).bool()
    ).value
    value[3].backward()
    assert inputs.grad.any(1).tolist() == [False, False, True, True]


def test_padding_of_text_and_entities_is_ignored():
    model = auto({name: OBSERVATION[name] for name in ("units", "chat")}, ACTION)
    units = torch.tensor([[[1, 2, 3, 4], [2, 0, 9, 1]] + [[0, 0, 0, 0]] * 3])
    chat = torch.tensor([[4, 7, 0, 0, 0, 0]])
    before = model({"units": units, "chat": chat}).vector
    units[0, 2:, 1:] = 5
    model.branches[1].places.data[2:] += 1
    torch.testing.assert_close(model({"units": units.flip(1), "chat": chat}).vector, before)


UNITS = Entities(
    4,
    (
        Feature("type", 9, categorical=True),
        Feature("side"),
        Feature("x", 6),
        Feature("y", 4),
        Feature("is_selected"),
    ),
    position=("x", "y"),
    point_head="screen",
    owner="side",
)
UNIT_SPECS = (
    {"screen": Layers(FEATURES, 4, 6), "units": UNITS},
    ActionSpec({"screen": Point(4, 6, over="screen")}),
)
ROWS = [[1, 1, 0, 0, 1], [1, 1, 4, 3, 0], [2, 3, 3, 1, 0], [0, 0, 0, 0, 0]]


def test_units_are_placed_relative_to_the_selected_and_the_other_own_units():
    geometry = Geometry(UNITS, side=4, focus="is_selected")(torch.tensor([ROWS]).transpose(1, 2).float())
    assert geometry[0, :6, 2].tolist() == pytest.approx([3, 1, -1, -2, math.hypot(3, 1), math.hypot(1, 2)])


@pytest.mark.parametrize("build", [UnitModel, UnitsBesideFullyConv])
@pytest.mark.parametrize("attention_layers", [0, 1])
def test_the_unit_model_points_at_units_in_any_order_and_can_pick_open_ground(build, attention_layers):
    def inputs(*batch):
        return {"units": torch.tensor(batch), "screen": torch.zeros(len(batch), 4, 4, 6)}

    network = Network(
        lambda: build(*UNIT_SPECS, attention_layers=attention_layers),
        inputs(ROWS),
        UNIT_SPECS[1],
        NetworkSettings(),
    )
    policy, value, *_ = network(inputs(ROWS, ROWS[::-1], [ROWS[3]] * 4, [ROWS[2]] * 4))
    chances = policy.head("screen", {}).probs
    assert sorted(chances[0].topk(3).indices.tolist()) == [0, 1 * 6 + 3, 3 * 6 + 4] and chances.min() > 1e-3
    torch.testing.assert_close((chances[0], value[0]), (chances[1], value[1]))
    torch.testing.assert_close(network(inputs(ROWS)).value[0], value[0])
    assert chances[2].max() < 0.05 and chances[3].max() < 0.9
