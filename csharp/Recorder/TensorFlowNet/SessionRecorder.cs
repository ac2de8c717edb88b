#nullable enable

namespace TfMirror.Recording;

using System;
using System.Collections.Generic;
using System.Linq;
using Tensorflow;
using Tensorflow.NumPy;
using static Tensorflow.Binding;

/// <summary>Runs and records the steps of a <c>sess.run</c> loop.</summary>
public sealed class SessionRecorder : VariableRecorder
{
    private readonly Session _session;
    private readonly Tensor _loss;
    private readonly Tensor[] _weights;
    private readonly Tensor?[] _gradients;
    private readonly (string Name, Tensor Output)[] _layers;

    /// <summary>Says what to record. Make it once the graph is whole.</summary>
    /// <param name="recorder">The run to write.</param>
    /// <param name="session">The session that trains.</param>
    /// <param name="loss">The scalar that is minimized.</param>
    /// <param name="gradients">
    /// What <c>compute_gradients</c> returned. Without it, the trainable variables are recorded, and no gradients.
    /// </param>
    /// <param name="state">Variables that are not trained, such as moving averages.</param>
    /// <param name="layers">Outputs to record, such as a dropout's, in the order computed.</param>
    public SessionRecorder(
        Recorder recorder, Session session, Tensor loss, Tuple<Tensor, IVariableV1>[]? gradients = null,
        IEnumerable<IVariableV1>? state = null, IEnumerable<(string Name, Tensor Output)>? layers = null)
        : base(recorder, WithState(gradients?.Select(it => it.Item2) ?? tf.trainable_variables(), state))
    {
        (_session, _loss) = (session, loss);
        _weights = Variables.Select(it => it.Variable.AsTensor()).ToArray();
        _gradients = Variables.Select(it => Dense(gradients?.FirstOrDefault(pair => pair.Item2 == it.Variable)?.Item1)).ToArray();
        _layers = TfArrays.Distinct(layers);
    }

    /// <summary>Takes the place of <c>sess.run((train, loss), feeds)</c>, and returns the loss.</summary>
    /// <param name="train">The operation that updates the variables.</param>
    /// <param name="inputs">The placeholder of the inputs, and the batch.</param>
    /// <param name="targets">The placeholder of the targets, and the batch's targets.</param>
    /// <param name="others">Any other feeds, such as a learning rate.</param>
    public float Run(Operation train, FeedItem inputs, FeedItem targets, params FeedItem[] others) =>
        Step(train, new[] { inputs }, new[] { targets }, others: others);

    /// <summary>As <see cref="Run"/>, for any number of inputs and targets, and for sample weights.</summary>
    /// <param name="train">The operation that updates the variables, and their state.</param>
    /// <param name="inputs">Each input's placeholder and batch, in the model's order.</param>
    /// <param name="targets">The same for the targets; null if the loss needs none.</param>
    /// <param name="sampleWeights">The same for each target's sample weights; null for one that has none.</param>
    /// <param name="others">Any other feeds, such as a learning rate.</param>
    public float Step(
        Operation train, FeedItem[] inputs, FeedItem?[]? targets, FeedItem?[]? sampleWeights = null, FeedItem[]? others = null)
    {
        FeedItem[] feeds = new FeedItem?[]?[] { inputs, targets, sampleWeights, others }
            .SelectMany(group => group ?? Array.Empty<FeedItem>()).OfType<FeedItem>().ToArray();
        if (!Recorder.KeepsNextStep)
        {
            Recorder.Skip();
            return (float)Number(_session.run((train, _loss), feeds).Item2);
        }
        // Fetched together with `train`, the weights could be from before or after the update.
        NamedArrays weights = Weights();
        var results = TfArrays.Fetch(_session, _gradients.OfType<object>().Concat(_layers.Select(it => it.Output)).Append(_loss).Append(train), feeds);
        NamedArrays gradients = Named("gradients/", _gradients.Select(it => it is null ? null : results[it]));
        var layers = new NamedArrays();
        foreach (var (name, output) in _layers)
        {
            layers[name] = Copy(results[output], "layers/" + name);
        }
        Record(
            Fed(inputs, "inputs"), Fed(targets, "targets"), weights, results[_loss],
            gradients, Fed(sampleWeights, "sample_weights"), layers);
        return (float)Number(results[_loss]);
    }

    private protected override IEnumerable<NDArray> ReadVariables() => _session.run(_weights, Array.Empty<FeedItem>());

    // Given an NDArray, `assign` builds an operation for a resource, which a graph's variable is not.
    private protected override void Write(IVariableV1 variable, NDArray values) =>
        _session.run(variable.assign(tf.constant(values)));

    // State takes its place in the order of creation, which is the model's where names do not match.
    private static IEnumerable<IVariableV1> WithState(IEnumerable<IVariableV1> trained, IEnumerable<IVariableV1>? state)
    {
        if (state is null)
        {
            return trained;
        }
        IVariableV1[] created = tf.global_variables();
        return trained.Union(state).OrderBy(it => Array.IndexOf(created, it));
    }

    private ShapedArray? Fed(FeedItem?[]? feeds, string group) => feeds is null
        ? null
        : TfArrays.OneOrList(feeds.Select((feed, i) => feed is null ? null : TfArrays.Fed(feed, array => Copy(array, $"{group}/{i}"))));
}
