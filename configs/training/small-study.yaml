# The study of docs/study.md, sized for a CPU. Its epsilons suit SAR patches whose modulus is about 35.
#   cvaudit study --config configs/training/small-study.yaml --data sar_train.h5 --test-data sar_test.h5
arch: [resnet8, convnext-mini]
width: 0.5
epochs: 16
augment: [shift, phase]
precision: float32
seeds: 3
training_eps: 2.5
adversarial_steps: 2
eps: [0.2, 0.5, 1, 2, 5, 10, 20]
limit: 160
