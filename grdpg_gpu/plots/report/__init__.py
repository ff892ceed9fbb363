"""One offline HTML page about a graph."""
