"""Train a small fusion model on the demo's talks: `python examples/train_sequences.py demo/data/talks`."""

import sys
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import DataLoader

from datafactory.loaders import SequenceDataset, collate_sequences


class EarlyFusion(nn.Module):
    """Joins the modalities word by word, with their masks, and reads them with a GRU."""

    def __init__(self, data: SequenceDataset, hidden: int = 32) -> None:
        super().__init__()
        self.embeddings = nn.ModuleDict(
            {name: nn.Embedding(len(words), 8, padding_idx=0) for name, words in data.vocabularies.items()}
        )
        width = sum(
            (8 if name in self.embeddings else len(names)) + 1 for name, names in data.dimensions.items()
        )
        self.gru, self.score = nn.GRU(width, hidden), nn.Linear(hidden, 1)

    def forward(self, batch: dict) -> torch.Tensor:
        parts = []
        for name, rows in batch["features"].items():
            parts.append(self.embeddings[name](rows) if name in self.embeddings else rows)
            parts.append(batch["masks"][name].unsqueeze(-1).float())
        packed = nn.utils.rnn.pack_padded_sequence(
            torch.cat(parts, -1), batch["lengths"], enforce_sorted=False
        )
        return self.score(self.gru(packed)[1][0])


def train(folder: Path, epochs: int = 30) -> tuple[float, float]:
    """The model's mean absolute error on the test fold, and that of always guessing the training mean."""
    torch.manual_seed(0)
    training, test = (SequenceDataset(folder / f"{fold}.lance", normalize=True) for fold in ("train", "test"))
    model = EarlyFusion(training)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    loader = DataLoader(training, batch_size=32, shuffle=True, collate_fn=collate_sequences)
    for _ in range(epochs):
        for batch in loader:
            optimizer.zero_grad()
            nn.functional.mse_loss(model(batch), batch["labels"]).backward()
            optimizer.step()

    guess = torch.cat([batch["labels"] for batch in loader]).mean()
    with torch.no_grad():
        batches = list(DataLoader(test, batch_size=256, collate_fn=collate_sequences))
        labels = torch.cat([batch["labels"] for batch in batches])
        scores = torch.cat([model(batch) for batch in batches])
    return (scores - labels).abs().mean().item(), (guess - labels).abs().mean().item()


if __name__ == "__main__":
    error, baseline = train(Path(sys.argv[1] if len(sys.argv) > 1 else "demo/data/talks"))
    print(f"Mean absolute error on the test fold: {error:.2f}. Guessing the mean gives {baseline:.2f}.")
