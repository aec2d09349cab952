from gameagents import Game, Learner, hookimpl


@hookimpl
def gameagents_learners() -> list[Learner]:
    here = "gameagents_learners"
    return [
        Learner("sac", f"{here}.sac:SAC", agent=f"{here}.sac:SacAgent", description="Soft actor-critic"),
        Learner(
            "skills",
            f"{here}.skills:Skills",
            agent=f"{here}.skills:SkillsAgent",
            description="Distinct skills, without a reward",
        ),
        Learner("constrained", f"{here}.constrained:Constrained", description="PPO under a limit on a cost"),
        Learner(
            "population",
            f"{here}.population:Population",
            agent=f"{here}.population:PopulationAgent",
            wraps="learner",
            description="Several policies, independent or with Stein updates",
        ),
    ]


@hookimpl
def gameagents_games() -> list[Game]:
    description = "A point in a plane: with no reward, a far goal, or a race with a cost."
    return [
        Game(
            "plane",
            vector_env="gameagents_learners.plane:Plane",
            config="configs/plane.gin",
            description=description,
        )
    ]
