# Any spec of pairs, such as "100 * Sintel('MPI-Sintel') + 200 * KittiFlow('KITTI')".
data: auto_pairs(DemoImages(32))
loader:
  crop: [96, 128]
  distort: ["RandomRotation(15)", "ColorJitter(0.2, 0.2)"]
  search: BestWindow(overlap=(0.6, 1))
  what: [aflow, visible]
  seed: 0
batch_size: 4
workers: 1
epochs: 3
checkpoint: null  # A folder to save to, and to resume from.
save_every: 100
stop_after: null  # Steps, as when a job's time is up.

hydra:
  output_subdir: null
  run:
    dir: .
defaults:
  - _self_
  - override hydra/job_logging: disabled
