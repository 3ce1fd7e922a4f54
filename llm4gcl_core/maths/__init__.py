"""The graph maths that several parts share: sparse products, smoothing, nearest neighbours."""
