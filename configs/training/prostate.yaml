# The recipe of "Perturbing the Phase" for fastMRI Prostate. It suits both `train` and `study`:
#   cvaudit convert fastmri/ prostate.h5 --labels dwi_slice_level_labels.csv --normalize rms
#   cvaudit train --config configs/training/prostate.yaml --data prostate.h5 --split training --arch resnet18 --complex
#   cvaudit study --config configs/training/prostate.yaml --data prostate.h5 --split training --test-split test \
#       --arch resnet18,convnext-tiny

# From the paper, which trains with Adam
learning_rate: 1e-4
epochs: 50
batch_size: 64

# Where the paper is silent, or cannot be followed
schedule: constant
augment: none
class_weights: balanced # about one slice in twenty is positive
init: twin # ours, in place of "EQ". The paper's real networks are not pretrained either
