"""Our reference networks, each written once over a real or a complex set of layers. Both kinds take complex samples."""
