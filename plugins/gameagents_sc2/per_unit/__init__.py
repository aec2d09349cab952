"""The shards and combat mini-games, with one seat for each marine."""
