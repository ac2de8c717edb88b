using System.Runtime.InteropServices;

namespace TfMirror.Engines.CApi;

/// <summary>The <c>capi</c> engine: TensorFlow's C API, with no package.</summary>
internal sealed class CApiEngine : IEngine
{
    /// <summary>A <c>ConfigProto</c> in the wire format, since no protobuf library is at hand.</summary>
    private static readonly byte[] SessionConfig =
    [
        // device_count { key: "GPU" value: 0 }
        0x0A, 7, 0x0A, 3, .. "GPU"u8, 0x10, 0,
        // graph_options { rewrite_options { remapping: OFF } }: no fused layers, as in pysample
        0x52, 4, 0x52, 2, 0x70, 2,
        // inter_op_parallelism_threads: -1, which runs each operation on the calling thread
        0x28, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0x01,
        // experimental { executor_type: "SINGLE_THREADED_EXECUTOR" }, which has the least overhead
        0x82, 0x01, 26, 0x1A, 24, .. "SINGLE_THREADED_EXECUTOR"u8,
    ];

    private static readonly (string, object) Float = ("dtype", DataType.Float);

    private readonly Native native = new();
    private readonly Dictionary<Node, State> states = [];
    private readonly List<Output> initializers = [];

    private CApiEngine()
    {
    }

    public string Name => "capi";

    public IReadOnlyDictionary<string, string> Versions =>
        new Dictionary<string, string> { ["tensorflow"] = Native.Version };

    public static IEngine Open(string library)
    {
        TensorFlowLibrary.Load(library, typeof(Native).Assembly, Native.Symbols);
        return new CApiEngine();
    }

    public Node Placeholder(int columns) =>
        Wrap(native.Add("Placeholder", [], [], Float, ("shape", new Shape(-1, columns))));

    public Node Variable(Weight start)
    {
        var state = NewState(start.Name, start.Shape, Constant(DataType.Float, start.Shape, start.Values));
        var value = Read(state);
        states[value] = state;
        return value;
    }

    public Node MatMul(Node a, Node b) => Op("MatMul", a, b);

    public Node BiasAdd(Node x, Node bias) => Op("BiasAdd", x, bias);

    public Node Add(Node a, Node b) => Op("Add", a, b);

    public Node Subtract(Node a, Node b) => Op("Sub", a, b);

    public Node Multiply(Node a, Node b) => Op("Mul", a, b);

    public Node Negative(Node x) => Op("Neg", x);

    public Node Square(Node x) => Op("Square", x);

    public Node Exp(Node x) => Op("Exp", x);

    public Node Log1p(Node x) => Op("Log1p", x);

    public Node Relu(Node x) => Op("Relu", x);

    public Node LeakyRelu(Node x, float alpha) => Wrap(native.Add("LeakyRelu", Outputs(x), [], ("alpha", alpha)));

    public Node Tanh(Node x) => Op("Tanh", x);

    public Node Sigmoid(Node x) => Op("Sigmoid", x);

    public Node Softplus(Node x) => Op("Softplus", x);

    public Node ReduceMean(Node x) => Op("Mean", x, Op("Range", Integer(0), Op("Rank", x), Integer(1)));

    /// <summary>
    /// <c>max(z, 0) - z y + log1p(exp(-|z|))</c>, which cannot overflow. Both kinks take their side
    /// from one condition: with <c>Relu</c> and <c>Abs</c>, the gradient at z = 0 would lack its ½.
    /// </summary>
    public Node SigmoidCrossEntropyWithLogits(Node labels, Node logits)
    {
        var zeros = Op("ZerosLike", Op("StopGradient", logits));
        var positive = Op("GreaterEqual", logits, zeros);
        var ramp = Op("SelectV2", positive, logits, zeros);
        return ramp - logits * labels + Log1p(Exp(Op("SelectV2", positive, -logits, logits)));
    }

    public Node SoftmaxCrossEntropyWithLogits(Node labels, Node logits) =>
        Op("SoftmaxCrossEntropyWithLogits", logits, labels);

    public Node[] Gradients(Node loss, Node[] variables) =>
        [.. native.AddGradients((Output)loss.Handle, Outputs(variables)).Select(Wrap)];

    public Node ApplyAdam(Node[] gradients, Node[] variables, float learningRate, float beta1, float beta2, float epsilon)
    {
        Node rate = Scalar(learningRate), b1 = Scalar(beta1), b2 = Scalar(beta2), eps = Scalar(epsilon);
        State power1 = NewState("beta1_power", [], b1), power2 = NewState("beta2_power", [], b2);
        Node p1 = Read(power1), p2 = Read(power2);
        var updates = Outputs([.. variables.Zip(gradients, (variable, gradient) =>
        {
            var weight = states[variable];
            var zeros = Op("Fill", Constant(DataType.Int32, [weight.Shape.Length], weight.Sizes), Scalar(0));
            State m = NewState($"{weight.Name}/m", weight.Shape, zeros), v = NewState($"{weight.Name}/v", weight.Shape, zeros);
            return Op("ResourceApplyAdam", weight.Handle, m.Handle, v.Handle, p1, p2, rate, b1, b2, eps, gradient);
        })]);
        return Group([Assign(power1, p1 * b1, after: updates), Assign(power2, p2 * b2, after: updates)]);
    }

    public Node ApplyGradientDescent(Node[] gradients, Node[] variables, float learningRate)
    {
        var rate = Scalar(learningRate);
        return Group(Outputs([.. variables.Zip(gradients, (variable, gradient) =>
            Op("ResourceApplyGradientDescent", states[variable].Handle, rate, gradient))]));
    }

    public void Initialize()
    {
        var initialize = Group([.. initializers]);
        native.OpenSession(SessionConfig);
        Run([], [], initialize);
    }

    public void Run(ReadOnlySpan<Feed> feeds, ReadOnlySpan<Fetch> fetches, Node? update = null) =>
        native.Run(feeds, fetches, (Output?)update?.Handle);

    public void Dispose() => native.Dispose();

    private static Output[] Outputs(params Node[] nodes) => [.. nodes.Select(node => (Output)node.Handle)];

    private Node Wrap(Output output) => new(this, output);

    private Node Op(string type, params Node[] inputs) => Wrap(native.Add(type, Outputs(inputs), []));

    private Node Group(Output[] operations) => Wrap(native.Add("NoOp", [], operations));

    private Node Scalar(float value) => Constant(DataType.Float, [], [value]);

    private Node Integer(int value) => Constant(DataType.Int32, [], [value]);

    private Node Constant<T>(DataType type, long[] shape, T[] values)
        where T : struct
    {
        var literal = new Literal(type, shape, MemoryMarshal.AsBytes(values.AsSpan()).ToArray());
        return Wrap(native.Add("Const", [], [], ("dtype", type), ("value", literal)));
    }

    private State NewState(string name, long[] shape, Node start)
    {
        var handle = native.Add("VarHandleOp", [], [], Float, ("shape", new Shape(shape)), ("shared_name", name));
        var state = new State(name, shape, Wrap(handle));
        initializers.Add(Assign(state, start, after: []));
        return state;
    }

    private Node Read(State state) => Wrap(native.Add("ReadVariableOp", Outputs(state.Handle), [], Float));

    private Output Assign(State state, Node value, Output[] after) =>
        native.Add("AssignVariableOp", Outputs(state.Handle, value), after);

    /// <summary>A resource variable: a weight, or a part of the optimizer's state.</summary>
    private sealed record State(string Name, long[] Shape, Node Handle)
    {
        public int[] Sizes => [.. Shape.Select(size => (int)size)];
    }
}
