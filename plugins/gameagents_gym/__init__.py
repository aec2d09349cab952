"""Any Gymnasium environment, as the game gym/<id>."""
