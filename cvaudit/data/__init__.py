"""Reading labelled complex samples from files, lazily."""
