# The twelve attacks of "Perturbing the Phase". The paper does not give these three values; they are the defaults.
#   cvaudit run model.pt --data data.h5 --config configs/paper.yaml
attacks: paper
steps: 10
alpha: 0.25
beta: 1
