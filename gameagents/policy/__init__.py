"""The masked multi-head policy, and the agent that plays by it."""
