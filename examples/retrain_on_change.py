"""A Dagster code location in which a model is trained again whenever its dataset gets a new version.

datafactory demo demo
cd demo && dagster dev -f ../examples/retrain_on_change.py

Materialize the job `build_shapes`. The model follows by itself, and again after each build that changes the images.
"""

import dagster as dg
import torch
from torch import nn
from torch.utils.data import DataLoader

import datafactory as df
from datafactory.loaders import ImageDataset
from datafactory.orchestration import build_defs

# Plain `eager()` would also train after a build that found nothing new.
ON_NEW_VERSION = dg.AutomationCondition.eager().replace(
    "any_deps_updated", dg.AutomationCondition.any_deps_match(dg.AutomationCondition.data_version_changed())
)


@dg.asset(ins={"shapes": dg.AssetIn(["shapes", "zarr_splits"])}, automation_condition=ON_NEW_VERSION)
def classifier(context: dg.AssetExecutionContext, shapes: df.Dataset) -> nn.Module:
    """A linear classifier. It reads `shapes.path`, which a build during training does not change."""
    images = ImageDataset(shapes.path / "32x32/train.zarr")
    model = nn.Sequential(nn.Flatten(), nn.Linear(images[0][0].numel(), len(shapes.classes)))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
    for _ in range(5):
        for pictures, labels in DataLoader(images, batch_size=32, shuffle=True):
            loss = nn.functional.cross_entropy(model(pictures / 255), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    context.add_output_metadata(
        {"dataset version": shapes.version, "images": len(images), "loss": loss.item()}
    )
    return model


retrain = dg.AutomationConditionSensorDefinition(
    "retrain", target=[classifier], default_status=dg.DefaultSensorStatus.RUNNING
)
defs = dg.Definitions.merge(dg.Definitions([classifier], sensors=[retrain]), build_defs("datafactory.yaml"))
