"""The learners `sac`, `skills`, `constrained` and `population`."""
