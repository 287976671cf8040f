"""What users hold: Model, Session and Interpreter."""
