using TfMirror.Engines;

namespace TfMirror;

/// <summary>A tensor's shape, and its values row by row.</summary>
public sealed record Weight(string Name, long[] Shape, float[] Values);

/// <summary>A stack of dense layers.</summary>
/// <param name="tf">The engine that holds the graph.</param>
/// <param name="start">Each layer's kernel, as (inputs, units), and then its bias.</param>
/// <param name="activations">Each layer's activation.</param>
public sealed class Model(IEngine tf, Weight[] start, string[] activations)
{
    public Node[] Variables { get; } = [.. start.Select(tf.Variable)];

    public int Inputs { get; } = (int)start[0].Shape[0];

    public int Outputs { get; } = (int)start[^1].Shape[0];

    public Node Forward(Node x)
    {
        for (var layer = 0; layer < activations.Length; layer++)
        {
            var (kernel, bias) = (Variables[2 * layer], Variables[2 * layer + 1]);
            x = Activate(activations[layer], tf.BiasAdd(tf.MatMul(x, kernel), bias));
        }

        return x;
    }

    private Node Activate(string activation, Node z) => activation switch
    {
        "linear" => z,
        "relu" => tf.Relu(z),
        "leaky_relu" => tf.LeakyRelu(z, alpha: 0.2f),
        "tanh" => tf.Tanh(z),
        "sigmoid" => tf.Sigmoid(z),
        "softplus" => tf.Softplus(z),
        _ => throw new ArgumentException($"unknown activation '{activation}'"),
    };
}
