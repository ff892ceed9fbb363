"""``python -m bench [NAME] [OPTIONS]`` runs one benchmark; without a name, those for the CPU."""

import importlib
import sys

BENCHMARKS = {
    "speed": "embed against other eigensolvers, on the CPU",
    "table": "every function, estimator and command, at 300 to 3M nodes",
    "limits": "bandwidth, a busy core, start-up and the largest graph, on the CPU",
    "job": "a CSV of host names to clusters, against a script",
    "rates": "the CPU's rates, from which backend auto estimates a job",
    "points": "k-means and the mixture against scikit-learn",
    "quality": "clusters of labelled graphs against other tools",
    "blocks": "graphs of many blocks, with K left out, against Infomap and Leiden",
    "models": "samplers, ellipses, memberships and posteriors",
    "equality": "the size and power of the two-graph test",
    "features": "features against ProNE and scikit-network, and clusters with covariates",
    "links": "link prediction on real logs, recommendations against GF-CF, and 3M nodes",
    "detection": "the detector on real and planted attacks, its false alarms and its speed",
    "mpi": "memory, speed and traffic of several processes against one",
    "talk": "draw the simulation figures",
    "report": "the report and the plots on a million nodes",
    "passes": "the GPU solver's passes and waits against eigsh's products, without a GPU",
    "gpu": "on a GPU: the tests, compute-sanitizer, and timings beside CuPy",
}
DEFAULT = ("quality", "speed", "limits", "points", "job")


def main(argv):
    if argv and argv[0] not in BENCHMARKS:
        print(__doc__, *(f"  {name:8} {about}" for name, about in BENCHMARKS.items()), sep="\n")
        return 0 if argv[0] in ("-h", "--help") else 2
    modules = (importlib.import_module(f"bench.{name}") for name in argv[:1] or DEFAULT)
    return max(module.main(argv[1:]) or 0 for module in modules)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
