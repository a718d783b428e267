import pytest
import torch
from helpers import reference

from pairdata import DemoImages, threaded_loader

lightning = pytest.importorskip("lightning")


class Recorder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight, self.seen = torch.nn.Parameter(torch.ones(())), []

    def train_dataloader(self):
        return threaded_loader(reference(DemoImages(6), crop=16, what="homography", seed=0), batch_size=2)

    def training_step(self, batch):
        self.seen.append(tuple(batch["homography"].flatten().tolist()))
        return self.weight**2

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


@pytest.mark.filterwarnings("ignore")
def test_a_checkpoint_resumes_the_stream(tmp_path):
    def fit(folder, checkpoint=None):
        model = Recorder()
        saving = lightning.pytorch.callbacks.ModelCheckpoint(folder, "{step}", every_n_train_steps=1, save_top_k=-1)
        trainer = lightning.Trainer(max_epochs=3, accelerator="cpu", logger=False, callbacks=[saving])
        trainer.fit(model, ckpt_path=checkpoint)
        return model.seen

    whole = fit(tmp_path / "whole")
    assert len(set(whole)) == 9
    for step in (1, 3, 5):
        assert fit(tmp_path / str(step), tmp_path / "whole" / f"step={step}.ckpt") == whole[step:]
