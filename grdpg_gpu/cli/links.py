"""``grdpg links``."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import grdpg_gpu as gg
from grdpg_gpu.cli.logs import summarize
from grdpg_gpu.cli.options import Dimension, Inputs, Outputs, Seed
from grdpg_gpu.cli.summary import Summary, counted
from grdpg_gpu.errors import InputError


def links(
    top: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Find each node's best new partners.")
    ] = None,
    pairs: Annotated[
        Path | None, typer.Option(metavar="FILE", readable=False, help="Score these pairs.")
    ] = None,
    split: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Evaluate on what came after this time, or such as 70%."),
    ] = None,
    test: Annotated[
        Path | None,
        typer.Option(metavar="FILE", readable=False, help="Evaluate on these new edges."),
    ] = None,
    node: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="With --top, only this source. It may be repeated."),
    ] = None,
    method: Annotated[
        Literal["blend", "grdpg"] | None,
        typer.Option(help="A fitted probability, or the bare score. Left out, blend unless saved."),
    ] = None,
    n_components: Dimension = None,
    matrix: Annotated[
        Literal["regularized", "adjacency", "normalized"] | None,
        typer.Option(help="For bare scores. Left out, regularized."),
    ] = None,
    k: Annotated[
        int, typer.Option("-k", min=1, metavar="N", help="For precision, recall and NDCG.")
    ] = 10,
    roc: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="With --split or --test, write the ROC curves."),
    ] = None,
    untimed: Annotated[bool, typer.Option("--untimed", help="Ignore any times.")] = False,
    seed: Seed = 0,
    *,
    outputs: Outputs,
    inputs: Inputs,
) -> None:
    """Predict new edges: source,target,score."""
    from grdpg_gpu.readers.inputs import as_log

    if [top, pairs, split, test].count(None) != 3:
        raise InputError("Give one of --top N, --pairs FILE, --split TIME and --test FILE.")
    if roc and split is None and test is None:
        raise InputError("--roc needs --split or --test.")
    outputs.check([*inputs.files(), *filter(None, [pairs, test])], roc=roc)
    if untimed and inputs.log_options():
        raise InputError(f"--untimed does not go with {inputs.log_options()[0]}.")
    inputs = inputs.for_task("links" if method != "grdpg" else "embed", n_components)
    if saved := inputs.saved():
        log: Any = saved.graph
    else:
        log = inputs.read() if untimed else as_log(inputs.edges, split=split, **inputs.options())
    result = gg.links(
        saved or log,
        top=top,
        pairs=pairs,
        split=split,
        test=test,
        nodes=node,
        method=method,
        n_components=n_components,
        matrix=matrix,
        k=k,
        backend=inputs.backend,
        random_state=seed,
    )
    summary = summarize(log, result.backend).add(
        f"Scored {counted(len(result.scores), 'pair')} by the {result.method} method on "
        f"{result.backend}.",
        result.notes,
        backend=result.backend,
        method=result.method,
        weights=result.weights,
    )
    if result.recall is not None:
        found = f"The search found {result.recall:.1%} of the best partners of sampled nodes."
        summary.add(
            "The search was exact." if result.exact else found,
            recall=result.recall,
            exact=result.exact,
        )
    if result.evaluation:
        _add_evaluation(summary, result.evaluation)
    more = {roc: _roc_columns(result.evaluation.roc)} if roc and result.evaluation else {}
    outputs.write(result.table_columns(), summary, more=more)


def _add_evaluation(summary: Summary, evaluation: Any) -> None:
    left_out = (
        f"Left out, because a node was new too: {counted(evaluation.n_unforeseeable, 'pair')}."
    )
    summary.add(
        f"Learned from {counted(evaluation.n_training, 'pair')}, and tested on "
        f"{counted(evaluation.n_new, 'new one')}.",
        [left_out] if evaluation.n_unforeseeable else [],
        auc=evaluation.auc,
        precision_at_k=evaluation.precision,
        recall_at_k=evaluation.recall,
        ndcg_at_k=evaluation.ndcg,
        k=evaluation.k,
    )
    summary.add(f"  {'predictor':<16}AUC    precision  recall  NDCG at {evaluation.k}")
    for name, auc in evaluation.auc.items():
        precision, recall, ndcg = (
            x[name] for x in (evaluation.precision, evaluation.recall, evaluation.ndcg)
        )
        summary.add(f"  {name:<16}{auc:.3f}  {precision:<11.3f}{recall:<8.3f}{ndcg:.3f}")


def _roc_columns(curves: dict[str, Any]) -> dict[str, Any]:
    import numpy as np

    names = np.repeat(list(curves), [len(false) for false, _ in curves.values()])
    false, true = np.hstack(list(curves.values()))
    return {"predictor": names, "false_positive_rate": false, "true_positive_rate": true}
