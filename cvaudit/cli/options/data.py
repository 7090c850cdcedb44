"""The options of `cvaudit.config.data`."""

from cvaudit.cli.options.group import Group, Option

DATA = Group(
    "Data",
    [
        Option("data", "Complex samples: a file, a folder, a CSV manifest or FILE.py:NAME.", "PATH"),
        Option("data_key", "The array of samples. REAL+IMAG joins two; A,B makes channels.", "NAME"),
        Option("sample_axis", "Where the array counts its samples: first, last or none.", "AXIS"),
        Option("complex_axis", "The axis of length 2 that holds real and imaginary parts.", "N"),
        Option("window", "Cut SigMF annotations into samples of this length.", "N"),
        Option("diffusion", "fastMRI Prostate diffusion images: grappa or aliased.", "KIND", "grappa"),
        Option("labels", "A CSV or array file of labels, if the data has none.", "PATH"),
        Option("labels_key", "The array or column of labels, if it is not found.", "NAME"),
        Option("label_base", "1 if the labels count from 1.", "N"),
        Option("classes", "The class names, in the model's order.", "LIST"),
        Option("groups_key", "The array or column of patients or scenes, or none.", "NAME"),
        Option("split", "Only this split, such as test.", "NAME"),
        Option("where", "Only samples that meet conditions such as 'snr>=10'.", "LIST"),
        Option("channels_last", "Move each sample's last axis to the front."),
        Option("ifft", "The data is k-space: take the centred inverse FFT."),
        Option("crop", "Keep the centre of each sample: 224, or 200x150.", "SIZE"),
        Option("normalize", "Divide each sample by its rms or max modulus.", "KIND"),
        Option("data_scale", "Multiply the samples by this. Epsilon follows.", "X"),
    ],
)
