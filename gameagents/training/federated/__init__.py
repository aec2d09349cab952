"""Federated policy gradient: clients train on games of their own, and a server averages them."""
