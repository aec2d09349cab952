from gameagents import Model, hookimpl


@hookimpl
def gameagents_models() -> list[Model]:
    models = [
        ("unit_graph", "UnitGraph", "A graph network over entities; points at one, or in a direction"),
        ("egocentric", "Egocentric", "Dense layers over a window round the player"),
        ("radar", "Radar", "A polar histogram round the player; points in a direction"),
    ]
    return [Model(name, f"gameagents_models.{name}:{kind}", description=text) for name, kind, text in models]
