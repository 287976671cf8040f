"""What runs a graph. A backend takes the operations that it can, and leaves the others to its fallback."""
