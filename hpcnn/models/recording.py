"""From options, a user's functions or a model file to a network."""

from dataclasses import replace
from typing import Any

from hpcnn.autodiff.graph import Graph
from hpcnn.config import ModelConfig
from hpcnn.config.own_code import OwnCode, is_own
from hpcnn.data.encoding import Encoding
from hpcnn.data.target import Classes
from hpcnn.errors import UserError
from hpcnn.formats.model_file import SavedModel
from hpcnn.models import losses, rows
from hpcnn.models.network import Network
from hpcnn.models.own import recording
from hpcnn.models.recipe import recipe_of


def _check_same_parameters(graph: Graph, earlier: Graph) -> None:
    now, before = ({each[:2] for each in g.parameters.values()} for g in (graph, earlier))
    if different := now ^ before:
        raise UserError(
            f"the network differs in {min(different)[0]} from the one that it goes on from: "
            "give another --out, and no --init"
        )


def _graph(config: ModelConfig, encoding: Any, code: OwnCode, stored: Network | None) -> Graph:
    if code.forward:
        width = config.embedding or rows.EMBEDDING_WIDTH
        graph = recording(code.forward, lambda forward: rows.record(forward, encoding, width))
        if stored:
            _check_same_parameters(graph, stored.graph)
    elif stored and stored.is_own:
        return stored.graph
    elif config.model and not is_own(config.model):
        graph = recipe_of(config.model).record(config, encoding)
    else:
        raise UserError(
            "this model has its own forward function: use hpcnn.load(path, forward=...)"
        )
    return losses.held_constant(losses.link(graph, config.loss, encoding.target), encoding.target)


def network_of(config: ModelConfig, encoding: Any, code: OwnCode | None = None) -> Network:
    """For a configuration whose defaults have been filled in."""
    if not isinstance(encoding, Encoding):  # text has only the built-in networks and losses
        return Network(recipe_of(config.model).record(config, encoding))
    code = code or OwnCode()
    stored = Network.from_json(code.stored) if code.stored else None
    graph = _graph(config, encoding, code, stored)
    network = Network(graph, None, bool(code.forward or (stored and stored.is_own)))
    if code.loss:
        loss = recording(code.loss, lambda function: losses.own_loss(function, encoding.target))
        return replace(network, loss=loss)
    if not is_own(config.loss):
        if recipe_of(config.model).fits_temperature and isinstance(encoding.target, Classes):
            network = replace(network, fits_temperature=True)
        return replace(network, loss=losses.named_loss(config.loss, encoding.target))
    if not stored:
        raise UserError("--loss needs a name, or FILE.py:FUNCTION")
    return replace(network, loss=stored.loss)


def network_in(saved: SavedModel, forward: rows.Forward | None = None) -> Network:
    """Format version 1 had no graph, so that is recorded again."""
    if saved.network:
        return Network.from_json(saved.network)
    code = OwnCode(None if saved.architecture.model else forward)
    return network_of(saved.architecture, saved.encoding, code)
