"""Lowering for microcontrollers, where memory comes before speed."""
