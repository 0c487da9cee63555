"""The names of models, optimizers and strategies, and where each lives. They load on first use."""

MODELS = {
    "mlp": "hpcnn.models.mlp:MLP",
    "tabular": "hpcnn.models.tabular:TABULAR",
    "surrogate": "hpcnn.models.surrogate:SURROGATE",
    "npt-1": "hpcnn.models.mlp:NPT_1",
    "npt-2": "hpcnn.models.mlp:NPT_2",
    "npt-big": "hpcnn.models.mlp:NPT_BIG",
    "resnet20": "hpcnn.models.resnet:RESNET20",
    "deepfm": "hpcnn.models.factorised:DEEPFM",
    "wide-deep": "hpcnn.models.factorised:WIDE_DEEP",
    "moe": "hpcnn.models.experts:MOE",
    "seq2seq": "hpcnn.models.seq2seq:SEQ2SEQ",
    "gpt": "hpcnn.models.gpt:GPT",
}
OPTIMIZERS = {
    "adam": "hpcnn.optim.adam:Adam",
    "adamw": "hpcnn.optim.adam:AdamW",
    "sgd": "hpcnn.optim.sgd:Sgd",
    "soap": "hpcnn.optim.soap:Soap",
}
STRATEGIES = {
    "allreduce": "hpcnn.parallel.allreduce:Allreduce",
    "cannon": "hpcnn.parallel.grid.cannon:Cannon",
    "gossip": "hpcnn.parallel.local_steps:gossip",
    "server": "hpcnn.parallel.server.strategy:Server",
    "hogwild": "hpcnn.parallel.hogwild:Hogwild",
    "average": "hpcnn.parallel.local_steps:averaging",
}
EXACT = ("allreduce", "cannon")  # give the one-rank result
