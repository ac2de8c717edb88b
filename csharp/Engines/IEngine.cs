namespace TfMirror.Engines;

/// <summary>
/// One TensorFlow graph and its session. The model, the losses and the optimizers are written
/// once, over this. Every tensor is float32.
/// </summary>
public interface IEngine : IDisposable
{
    /// <summary><c>tfnet</c> or <c>capi</c>.</summary>
    string Name { get; }

    /// <summary>The version of each library that the engine runs on, by its name.</summary>
    IReadOnlyDictionary<string, string> Versions { get; }

    /// <summary>A matrix that is fed at each step, with any number of rows.</summary>
    Node Placeholder(int columns);

    Node Variable(Weight start);

    Node MatMul(Node a, Node b);

    Node BiasAdd(Node x, Node bias);

    Node Add(Node a, Node b);

    Node Subtract(Node a, Node b);

    Node Multiply(Node a, Node b);

    Node Negative(Node x);

    Node Square(Node x);

    Node Exp(Node x);

    Node Log1p(Node x);

    Node Relu(Node x);

    Node LeakyRelu(Node x, float alpha);

    Node Tanh(Node x);

    Node Sigmoid(Node x);

    Node Softplus(Node x);

    /// <summary>The mean of every element.</summary>
    Node ReduceMean(Node x);

    /// <summary>One loss for each element.</summary>
    Node SigmoidCrossEntropyWithLogits(Node labels, Node logits);

    /// <summary>One loss for each row.</summary>
    Node SoftmaxCrossEntropyWithLogits(Node labels, Node logits);

    Node[] Gradients(Node loss, Node[] variables);

    /// <summary>The operation that updates each variable once, by TensorFlow 1's Adam.</summary>
    Node ApplyAdam(Node[] gradients, Node[] variables, float learningRate, float beta1, float beta2, float epsilon);

    /// <summary>The operation that updates each variable once, by plain gradient descent.</summary>
    Node ApplyGradientDescent(Node[] gradients, Node[] variables, float learningRate);

    /// <summary>Opens the session on the finished graph, and sets every variable to its start.</summary>
    void Initialize();

    /// <summary>
    /// Runs the graph once, with <paramref name="update"/> if there is one. A variable that is
    /// fetched beside an update may be from before or after it.
    /// </summary>
    void Run(ReadOnlySpan<Feed> feeds, ReadOnlySpan<Fetch> fetches, Node? update = null);
}

/// <summary>The rows that a placeholder stands for in one run.</summary>
public readonly record struct Feed(Node Placeholder, ReadOnlyMemory<float> Values, int Rows)
{
    public long[] Shape => [Rows, Values.Length / Rows];
}

/// <summary>A tensor to compute, and where its values go.</summary>
public readonly record struct Fetch(Node Tensor, Memory<float> Into);
