# The strongest search on fixed epsilons, so that one release can be set beside the next.
# These suit the demo's data. Epsilon is in your data's units: run once without `eps` to see a fitting range.
#   cvaudit run model.pt --data data.h5 --config configs/release.yaml --out audit
attacks: [regular, phase, magnitude]
eps: [0.005, 0.01, 0.02, 0.05]
effort: thorough
seed: 0
