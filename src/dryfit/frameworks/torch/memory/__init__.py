"""Forecast the memory that training takes, from the tensors that a few hollow steps allocate."""
