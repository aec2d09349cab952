"""What Stable-Baselines3 2.x and Reaver call our settings. The manual shows this table, and hints use it."""

from typing import NamedTuple


class Row(NamedTuple):
    ours: str
    stable_baselines3: str
    reaver: str
    note: str = ""


ROWS = [
    Row("run.steps", "total_timesteps", ""),
    Row("run.num_envs", "n_envs", "ACAgent.batch_sz"),
    Row("run.model", "policy", "ACAgent.model_fn", "It is a name from `gameagents list`."),
    Row("run.score_window", "stats_window_size", ""),
    Row("learner.rollout_steps", "n_steps", "ACAgent.traj_len"),
    Row("learner.discount", "gamma", "ACAgent.discount"),
    Row("learner.gae_lambda", "gae_lambda", "ACAgent.gae_lambda"),
    Row("learner.learning_rate", "learning_rate", "tf.train.AdamOptimizer.learning_rate"),
    Row("learner.optimizer", "optimizer_class", "ACAgent.optimizer"),
    Row("learner.entropy_weight", "ent_coef", "ACAgent.entropy_coef"),
    Row("learner.value_weight", "vf_coef", "ACAgent.value_coef", "Our value loss is half the squared error."),
    Row("learner.max_grad_norm", "max_grad_norm", "ACAgent.clip_grads_norm", "None turns it off."),
    Row("learner.reward_clip", "", "ACAgent.clip_rewards", "None turns it off."),
    Row("learner.normalize_advantages", "normalize_advantage", "ACAgent.normalize_advantages"),
    Row("learner.normalize_returns", "", "ACAgent.normalize_returns"),
    Row("learner.epochs", "n_epochs", "PPOAgent.n_epochs"),
    Row("learner.minibatches", "batch_size", "PPOAgent.minibatch_sz", "It is their number, not their size."),
    Row("learner.clip", "clip_range", "PPOAgent.clip_ratio"),
    Row("learner.value_clip", "clip_range_vf", "PPOAgent.clip_value"),
    Row("learner.max_kl", "target_kl", ""),
    Row("learner.memory_steps", "buffer_size", ""),
    Row("learner.random_steps", "learning_starts", ""),
    Row("learner.steps_per_update", "train_freq", "", "It counts the steps of all the environments."),
    Row("learner.target_every_updates", "target_update_interval", "", "It counts updates, not steps."),
    Row("learner.target_share", "tau", ""),
    Row("learner.epsilon", "exploration_final_eps", "", "It is a number or a schedule."),
    Row("mlp.hidden", "net_arch", ""),
    Row("mlp.activation", "activation_fn", "build_mlp.activation"),
    Row("network.critic", "", "build_mlp.value_separate"),
    Row("sc2.functions", "", "SC2Env.action_ids", "It lists names, not ids."),
    Row("sc2.screen", "", "SC2Env.spatial_dim"),
]
_SHORT_FORMS = {"lr": "learning_rate", "lam": "gae_lambda", "lambda_": "gae_lambda"}


def rows_for(parameter: str) -> list[Row]:
    """The rows in which another library has this parameter."""
    parameter = _SHORT_FORMS.get(parameter, parameter)
    return [row for row in ROWS if parameter in (row.stable_baselines3, row.reaver.rpartition(".")[2])]
