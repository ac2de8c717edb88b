"""The models by name, slowest to check first, so that no core is left alone at the end."""

from benchmarks.zoo.models import autoencoders, sequences, tabular, vision

MODELS = {
    entry.name: entry
    for entry in (
        vision.MOBILENET,
        sequences.TRANSFORMER,
        sequences.BIDIRECTIONAL_GRU,
        sequences.SEQ2SEQ,
        vision.RESNET,
        vision.UNET,
        autoencoders.VAE,
        vision.CONVNET_3D,
        sequences.LSTM_DROPOUT,
        autoencoders.AUTOENCODER,
        vision.CONVNET,
        vision.SIAMESE,
        vision.FROZEN_BASE,
        tabular.CLASS_WEIGHTED,
        tabular.RECOMMENDER,
        tabular.TWO_OUTPUTS,
        tabular.MODULE,
    )
}
