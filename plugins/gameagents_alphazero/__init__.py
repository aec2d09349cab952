"""The learner `alphazero`, and the model `board`."""
