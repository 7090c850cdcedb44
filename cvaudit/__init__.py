"""How easily is a classifier on complex-valued data fooled?"""

__version__ = "0.1.0"
