using Tensorflow;
using static Tensorflow.Binding;

namespace TfMirror.Engines.TfNet;

/// <summary>
/// The <c>tfnet</c> engine: TensorFlow.NET in graph mode, with its own gradients and optimizers.
/// Its default graph belongs to a thread, so build one engine's graph at a time, on one thread.
/// </summary>
internal sealed class TfNetEngine : IEngine
{
    private readonly Graph graph;
    private readonly Dictionary<Node, IVariableV1> variablesByNode = [];
    private Session? session;

    private TfNetEngine()
    {
        tf.compat.v1.disable_eager_execution();
        graph = new Graph().as_default();
    }

    public string Name => "tfnet";

    public IReadOnlyDictionary<string, string> Versions => new Dictionary<string, string>
    {
        ["tensorflow"] = tf.VERSION,
        ["tensorflow.net"] = typeof(Tensor).Assembly.GetName().Version!.ToString(3),
    };

    public static IEngine Open(string library)
    {
        TensorFlowLibrary.Load(library, typeof(Tensor).Assembly, Symbols.Called);
        return new TfNetEngine();
    }

    public Node Placeholder(int columns) => Wrap(tf.placeholder(tf.float32, new Shape(-1, columns)));

    public Node Variable(Weight start)
    {
        var variable = tf.Variable(tf.constant(start.Values, shape: new Shape(start.Shape)), name: start.Name);
        var value = Wrap(variable.AsTensor());
        variablesByNode[value] = variable;
        return value;
    }

    public Node MatMul(Node a, Node b) => Wrap(tf.matmul(T(a), T(b)));

    public Node BiasAdd(Node x, Node bias) => Wrap(tf.nn.bias_add(T(x), variablesByNode[bias]));

    public Node Add(Node a, Node b) => Wrap(T(a) + T(b));

    public Node Subtract(Node a, Node b) => Wrap(T(a) - T(b));

    public Node Multiply(Node a, Node b) => Wrap(T(a) * T(b));

    public Node Negative(Node x) => Wrap(-T(x));

    public Node Square(Node x) => Wrap(tf.square(T(x)));

    public Node Exp(Node x) => Wrap(tf.exp(T(x)));

    public Node Log1p(Node x) => Wrap(tf.log1p(T(x)));

    public Node Relu(Node x) => Wrap(tf.nn.relu(T(x)));

    public Node LeakyRelu(Node x, float alpha) => Wrap(tf.nn.leaky_relu(T(x), alpha));

    public Node Tanh(Node x) => Wrap(tf.tanh(T(x)));

    public Node Sigmoid(Node x) => Wrap(tf.sigmoid(T(x)));

    public Node Softplus(Node x) => Wrap(tf.math.softplus(T(x)));

    public Node ReduceMean(Node x) => Wrap(tf.reduce_mean(T(x)));

    public Node SigmoidCrossEntropyWithLogits(Node labels, Node logits) =>
        Wrap(tf.nn.sigmoid_cross_entropy_with_logits(T(labels), T(logits)));

    public Node SoftmaxCrossEntropyWithLogits(Node labels, Node logits) =>
        Wrap(gen_nn_ops.softmax_cross_entropy_with_logits(T(logits), T(labels))[0]);

    // Variables are updated in place. The gate holds a kernel's update back until the gradient
    // of the layer below has read that kernel.
    public Node[] Gradients(Node loss, Node[] variables) =>
        [.. tf.gradients(T(loss), [.. variables.Select(v => variablesByNode[v].Handle)], gate_gradients: true).Select(Wrap)];

    public Node ApplyAdam(Node[] gradients, Node[] variables, float learningRate, float beta1, float beta2, float epsilon) =>
        Apply(new Tensorflow.Train.AdamOptimizer(learningRate, beta1, beta2, epsilon), gradients, variables);

    public Node ApplyGradientDescent(Node[] gradients, Node[] variables, float learningRate) =>
        Apply(new Tensorflow.Train.GradientDescentOptimizer(learningRate), gradients, variables);

    public void Initialize()
    {
        var config = new ConfigProto
        {
            DeviceCount = { ["GPU"] = 0 },
            // No fused layers, as in pysample.
            GraphOptions = new() { RewriteOptions = new() { Remapping = RewriterConfig.Types.Toggle.Off } },
            // -1 runs each operation on the calling thread, which spares small steps the hand-overs.
            InterOpParallelismThreads = -1,
        };
        session = new Session(graph, config);
        session.run(tf.global_variables_initializer());
        graph.Exit();
    }

    public void Run(ReadOnlySpan<Feed> feeds, ReadOnlySpan<Fetch> fetches, Node? update = null)
    {
        ObjectDisposedException.ThrowIf(session is null, this);
        var items = new FeedItem[feeds.Length];
        for (var i = 0; i < feeds.Length; i++)
        {
            items[i] = new FeedItem(T(feeds[i].Placeholder), new Tensor(feeds[i].Values.ToArray(), new Shape(feeds[i].Shape)));
        }

        var wanted = new object[fetches.Length + (update is null ? 0 : 1)];
        for (var i = 0; i < wanted.Length; i++)
        {
            wanted[i] = (i < fetches.Length ? fetches[i].Tensor : update!).Handle;
        }

        var results = Run(session, wanted, items);
        for (var i = 0; i < fetches.Length; i++)
        {
            results[i].ToArray<float>().CopyTo(fetches[i].Into);
        }

        // TensorFlow.NET leaves native memory to finalizers, and the collector does not see its size.
        foreach (var tensor in items.Select(item => (Tensor)item.Value).Concat(results))
        {
            tensor.EagerTensorHandle?.Dispose();
            tensor.Handle.Dispose();
        }
    }

    public void Dispose()
    {
        // The session's own Dispose does nothing.
        if (session is not null)
        {
            ((SafeSessionHandle)session).Dispose();
            session = null;
        }
    }

    private static Tensor T(Node node) => (Tensor)node.Handle;

    /// <summary>A session looks for what it fetches in the default graph, and not in its own.</summary>
    private static Tensor[] Run(Session session, object fetches, FeedItem[] feeds)
    {
        session.graph.as_default();
        try
        {
            return session.run(fetches, feeds);
        }
        finally
        {
            session.graph.Exit();
        }
    }

    private Node Wrap(Tensor tensor) => new(this, tensor);

    private Node Apply(Tensorflow.Optimizer optimizer, Node[] gradients, Node[] variables) =>
        new(this, optimizer.apply_gradients(
            [.. gradients.Zip(variables, (gradient, variable) => Tuple.Create(T(gradient), variablesByNode[variable]))]));
}
