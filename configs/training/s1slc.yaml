# The recipe of "Perturbing the Phase" for S1SLC_CVDL. It suits both `train` and `study`:
#   cvaudit train --config configs/training/s1slc.yaml --data S1SLC_CVDL/ --arch resnet18 --complex
#   cvaudit study --config configs/training/s1slc.yaml --data two-cities/ --test-data third-city/ \
#       --arch resnet18,convnext-tiny

# From the paper, which trains with Adam
learning_rate: 1e-4
epochs: 50
batch_size: 200

# Where the paper is silent, or cannot be followed
schedule: constant
augment: none
init: twin # ours, in place of "EQ". The paper's real networks are not pretrained either
