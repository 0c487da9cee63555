"""hpcnn's seq2seq with one LSTM layer, as a PyTorch user would write it for speed."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, dropout, linear
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

END = 0


class Translator(nn.Module):
    def __init__(
        self, tensors: dict[str, np.ndarray], targets: int, rate: float, packs: bool
    ) -> None:
        """Without `packs`, the encoder reads the padding too: faster, and slightly wrong."""
        super().__init__()
        own = {name: torch.tensor(values) for name, values in tensors.items()}
        width, hidden = own["embedding"].shape[1], len(own["keys.weight"])
        self.targets, self.sources = (
            nn.Parameter(part.clone()) for part in own["embedding"].tensor_split([targets])
        )
        self.encoder = nn.LSTM(width, hidden // 2, bidirectional=True)
        self.decoder = nn.LSTM(width, hidden)
        self.rate = rate
        self.packs = packs
        self.gain = width**0.5
        names = "encoder1.forward", "encoder1.backward", "decoder1"
        for name, weights in zip(
            names, self.encoder.all_weights + self.decoder.all_weights, strict=True
        ):
            keep = torch.eye(4)[1].repeat_interleave(len(weights[2]) // 4)
            values = (
                own[f"{name}.weight"].T,
                own[f"{name}.recurrent"].T,
                own[f"{name}.bias"][0],
                keep,
            )
            for parameter, value in zip(weights, values, strict=True):
                parameter.data.copy_(value)
        for name in ("keys", "values", "output", "bridge1"):
            layer = nn.Linear(*own[f"{name}.weight"].shape)
            layer.load_state_dict(
                {"weight": own[f"{name}.weight"].T, "bias": own[f"{name}.bias"][0]}
            )
            self.add_module(f"to_{name}", layer)

    def drop(self, x: Tensor) -> Tensor:
        return dropout(x, self.rate, self.training)

    def encode(self, source: Tensor) -> tuple[Tensor, Tensor, tuple[Tensor, Tensor]]:
        """Words are [time, sentence], with -1 for padding."""
        x = self.drop(nn.functional.embedding(source.clamp(0), self.sources) * self.gain)
        if self.packs:
            packed = pack_padded_sequence(x, (source >= 0).sum(0), enforce_sorted=False)
            x = self.drop(pad_packed_sequence(self.encoder(packed)[0])[0])
        else:
            x = self.drop(self.encoder(x)[0])
        h = self.to_bridge1(x[:1]).tanh()
        return (
            self.to_keys(x).permute(1, 2, 0),
            self.to_values(x).transpose(0, 1),
            (h, torch.zeros_like(h)),
        )

    def forward(self, source: Tensor, target: Tensor) -> Tensor:
        keys, values, state = self.encode(source)
        previous = torch.cat([torch.full_like(target[:1], END), target[:-1].clamp(0)])
        x = self.drop(nn.functional.embedding(previous, self.targets) * self.gain)
        h, real = self.decoder(x, state)[0].transpose(0, 1), target.T >= 0
        weights = (h @ keys).masked_fill(source.T[:, None] < 0, -1e9).softmax(-1)
        vectors = self.drop((self.to_output(h[real]) + (weights @ values)[real]).tanh())
        return cross_entropy(linear(vectors, self.targets).float(), target.T[real])

    @torch.inference_mode()
    def translate(self, source: list[int], beam: int) -> list[int]:
        keys, values, state = self.encode(torch.tensor(source)[:, None])
        state, cell_weights = tuple(part[0] for part in state), self.decoder.all_weights[0]
        history, scores = torch.full((1, 1), END), torch.zeros(1)
        for length in range(2 * len(source) + 10):
            state = torch.lstm_cell(self.targets[history[:, -1]] * self.gain, state, *cell_weights)
            vectors = (
                self.to_output(state[0]) + (state[0] @ keys[0]).softmax(-1) @ values[0]
            ).tanh()
            logs, ended = linear(vectors, self.targets).log_softmax(-1), history[:, -1] == END
            if length and ended.any():
                logs[ended], logs[ended, END] = -torch.inf, 0
            scores, best = (scores[:, None] + logs).flatten().topk(beam)
            parents, words = best // logs.shape[1], best % logs.shape[1]
            history = torch.cat([history[parents], words[:, None]], 1)
            state = tuple(s[parents] for s in state)
            if (words == END).all():
                break
        winner = history[(scores / ((history != END).sum(1) + 1)).argmax()]
        return winner[winner != END].tolist()
