"""The sample models and the code that makes them."""
