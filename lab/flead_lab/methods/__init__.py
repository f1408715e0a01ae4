"""Ways to learn from annotators who disagree. Each file has one, as a `Method`, with its formula and its source."""

from flead_lab.methods import (
    best_annotator,
    crowd_layer,
    dawid_skene,
    ensemble,
    fl_random,
    flead,
    gppl,
    mace,
    majority,
    majority_class,
    multi_agg,
    multi_label,
    multi_task,
    soft,
)

METHODS = {
    method.name: method
    for method in (
        *(flead.METHOD, majority.METHOD, majority_class.METHOD, ensemble.METHOD, multi_label.METHOD),
        *(multi_task.METHOD, fl_random.METHOD, multi_agg.METHOD, best_annotator.METHOD),
        *(soft.METHOD, soft.ON_SOFTMAX, soft.ON_MACE, crowd_layer.METHOD, crowd_layer.JOINT),
        *(dawid_skene.METHOD, mace.METHOD, gppl.METHOD),
    )
}
