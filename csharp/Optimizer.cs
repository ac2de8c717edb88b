using TfMirror.Engines;

namespace TfMirror;

/// <summary>
/// TensorFlow 1's optimizers. <c>sgd</c> steps by <c>w -= rate * g</c>. At step t, counted from 1,
/// <c>adam</c> steps by
/// <code>
/// m = β1 m + (1 - β1) g
/// v = β2 v + (1 - β2) g²
/// w -= rate * sqrt(1 - β2^t) / (1 - β1^t) * m / (sqrt(v) + ε)
/// </code>
/// </summary>
public sealed record Optimizer(
    string Kind = "adam",
    float LearningRate = 0.1f,
    float Beta1 = 0.9f,
    float Beta2 = 0.999f,
    float Epsilon = 1e-8f)
{
    public Node ApplyGradients(IEngine tf, Node[] gradients, Node[] variables) => Kind switch
    {
        "adam" => tf.ApplyAdam(gradients, variables, LearningRate, Beta1, Beta2, Epsilon),
        "sgd" => tf.ApplyGradientDescent(gradients, variables, LearningRate),
        _ => throw new ArgumentException($"unknown optimizer '{Kind}'"),
    };
}
