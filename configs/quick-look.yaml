# A first impression in seconds.
#   cvaudit run model.pt --data data.h5 --config configs/quick-look.yaml
effort: quick
limit: 100
