using TfMirror.Engines;

namespace TfMirror;

/// <summary>Losses of the model's outputs <c>z</c> against the targets <c>y</c>.</summary>
public static class Loss
{
    /// <summary>Sigmoid cross-entropy written out by hand. It overflows for logits below -88.</summary>
    public static Node SampleCrossEntropy(IEngine tf, Node z, Node y) =>
        tf.ReduceMean(z - z * y + tf.Log1p(tf.Exp(-z)));

    public static Node SigmoidCrossEntropy(IEngine tf, Node z, Node y) =>
        tf.ReduceMean(tf.SigmoidCrossEntropyWithLogits(labels: y, logits: z));

    public static Node SoftmaxCrossEntropy(IEngine tf, Node z, Node y) =>
        tf.ReduceMean(tf.SoftmaxCrossEntropyWithLogits(labels: y, logits: z));

    public static Node MeanSquaredError(IEngine tf, Node z, Node y) =>
        tf.ReduceMean(tf.Square(z - y));

    public static Func<IEngine, Node, Node, Node> Named(string loss) => loss switch
    {
        "sample_cross_entropy" => SampleCrossEntropy,
        "sigmoid_cross_entropy" => SigmoidCrossEntropy,
        "softmax_cross_entropy" => SoftmaxCrossEntropy,
        "mean_squared_error" => MeanSquaredError,
        _ => throw new ArgumentException($"unknown loss '{loss}'"),
    };
}
