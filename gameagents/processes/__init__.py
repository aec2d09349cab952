"""Objects in other processes: local workers and Ray actors."""
