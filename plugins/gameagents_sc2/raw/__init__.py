"""Games that are played by giving each unit its own orders, on either back end."""
